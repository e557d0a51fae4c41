#include "utils/profile/names.h"

#include <fcntl.h>
#include <inttypes.h>

#include "libdb/odb_symbols.h"
#include "libop/base/cleanup.h"
#include "libop/base/file.h"
#include "libop/base/text.h"
#include "libop/elf/identity.h"
#include "libop/symbols/binary.h"

enum { MOST_EXPLANATIONS = 8 };

struct image_names {
	const char *name;
	bool is_loaded;
	struct op_binary binary;
	/* Each symbol as it is shown, once it has been asked for. */
	const char **shown;
	/* Why no symbols could be read, or NULL. */
	const char *problem;
};

struct namer {
	const struct profile *profile;
	bool demangles;
	struct op_pool strings;
	struct image_names *images;
	struct frame_name *frames;
};

OP_DEFINE_CLEANUP(struct namer, namer_destroy)

int namer_create(const struct profile *profile, bool demangles, struct namer **ret)
{
	OP_AUTO(namer_destroyp) struct namer *namer = calloc(1, sizeof(*namer));
	OP_AUTO(op_buffer_free) struct op_buffer name = { 0 };
	const struct odb_samples *sum = &profile->sum;

	if (!namer)
		return -ENOMEM;
	namer->profile = profile;
	namer->demangles = demangles;
	namer->images = calloc(sum->images.count + 1, sizeof(*namer->images));
	namer->frames = calloc(sum->frames.count + 1, sizeof(*namer->frames));
	if (!namer->images || !namer->frames)
		return -ENOMEM;
	for (size_t i = 0; i < sum->images.count; i++) {
		name.size = 0;
		profile_image_name(&sum->images.items[i], &name);
		namer->images[i].name = op_pool_intern(&namer->strings, op_buffer_text(&name));
		if (name.failed || !namer->images[i].name)
			return -ENOMEM;
	}
	*ret = OP_TAKE(namer);
	return 0;
}

void namer_destroy(struct namer *namer)
{
	if (!namer)
		return;
	for (size_t i = 0; namer->images && i < namer->profile->sum.images.count; i++) {
		op_binary_free(&namer->images[i].binary);
		free(namer->images[i].shown);
	}
	op_pool_free(&namer->strings);
	free(namer->images);
	free(namer->frames);
	free(namer);
}

const char *namer_image(const struct namer *namer, uint32_t image)
{
	return namer->images[image].name;
}

static int load_file(const struct odb_image *image, struct op_binary *binary,
		     struct op_error *error)
{
	if (!op_id_is_set(image->id))
		return op_fail(error, -ESTALE,
			       "the recorder could not identify it: it had changed or gone, or was "
			       "too slow to read");

	OP_AUTO(op_closep) int fd = op_open_regular(AT_FDCWD, image->name);
	struct op_id id = { 0 };
	int err = fd < 0 ? fd : op_file_identity(fd, image->hash_seed, &id);

	if (err && err != -EINVAL && err != -ESTALE && err != -EFBIG)
		return op_fail_system(error, err, "it cannot be read");
	if (!op_id_equal(id, image->id))
		return op_fail(error, -ESTALE, "it has changed and is no longer the file that ran");
	err = op_binary_read(fd, image->name, binary);
	return err ? op_fail_system(error, err, "its symbols cannot be read") : 0;
}

static void offsets_free(odb_offsets *offsets)
{
	op_array_free(offsets);
}

static int ascending(const void *a, const void *b)
{
	return OP_COMPARE(*(const uint64_t *)a, *(const uint64_t *)b);
}

static int load_kernel(const struct profile *profile, uint32_t number, struct op_symtab *table,
		       struct op_error *error)
{
	const struct odb_image *image = &profile->sum.images.items[number];
	OP_AUTO(offsets_free) odb_offsets wanted = { 0 };
	int err = -ENOENT;

	if (!op_id_is_set(image->id))
		return op_fail(error, -EACCES,
			       "kernel addresses were hidden from the recorder; that takes "
			       "CAP_SYSLOG and the sysctl kernel.kptr_restrict below 2");
	OP_FOR_EACH (frame, &profile->sum.frames)
		if (frame->image == number && !op_array_push(&wanted, frame->offset))
			return -ENOMEM;
	op_array_sort(&wanted, ascending);
	OP_FOR_EACH (fd, &profile->image_dirs)
		if (err == -ENOENT)
			err = odb_symbols_load(*fd, image->id, &wanted, table, error);
	if (err == -ENOENT)
		return op_fail(error, err,
			       "the symbols of that boot are not in the session's images/");
	if (err)
		op_error_prefix(error, "images/%s", odb_symbols_name(image->id).text);
	return err;
}

static int load_symbols(struct namer *namer, uint32_t number)
{
	const struct odb_image *image = &namer->profile->sum.images.items[number];
	struct image_names *names = &namer->images[number];
	struct op_error error;
	int err = 0;

	if (image->kind == ODB_IMAGE_FILE)
		err = load_file(image, &names->binary, &error);
	else if (image->kind == ODB_IMAGE_KERNEL || image->kind == ODB_IMAGE_MODULE)
		err = load_kernel(namer->profile, number, &names->binary.functions, &error);
	if (err == -ENOMEM)
		return err;
	if (err) {
		op_binary_free(&names->binary);
		names->problem = op_pool_intern(&namer->strings, error.message);
	}
	names->shown = calloc(names->binary.functions.symbols.count + 1, sizeof(*names->shown));
	names->is_loaded = names->shown;
	return names->shown ? 0 : -ENOMEM;
}

static const char *shown_name(struct namer *namer, struct image_names *names,
			      const struct op_symbol *symbol)
{
	const char **shown = &names->shown[symbol - names->binary.functions.symbols.items];

	if (!*shown) {
		const char *raw = op_symtab_name(&names->binary.functions, symbol);
		OP_AUTO(op_freep) char *plain = namer->demangles ? op_demangle(raw) : NULL;

		*shown = op_pool_intern(&namer->strings, plain ? plain : raw);
	}
	return *shown;
}

static const char *stand_in_name(struct namer *namer, const struct odb_image *image,
				 uint64_t offset)
{
	OP_AUTO(op_buffer_free) struct op_buffer name = { 0 };

	/* These offsets are run-time addresses or causes, which would only scatter the samples. */
	if (image->kind == ODB_IMAGE_KERNEL && !image->start)
		op_buffer_printf(&name, "[kernel]");
	else if (image->kind == ODB_IMAGE_UNKNOWN || image->kind == ODB_IMAGE_CUT)
		op_buffer_printf(&name, "%s", image->name);
	else
		op_buffer_printf(&name, "%s+0x%" PRIx64, op_base_name(image->name), offset);
	return name.failed ? NULL : op_pool_intern(&namer->strings, op_buffer_text(&name));
}

const struct frame_name *namer_frame(struct namer *namer, uint32_t number)
{
	const struct odb_frame *frame = &namer->profile->sum.frames.items[number];
	const struct odb_image *image = &namer->profile->sum.images.items[frame->image];
	struct image_names *names = &namer->images[frame->image];
	struct frame_name *name = &namer->frames[number];

	if (name->symbol)
		return name;
	if (!names->is_loaded && load_symbols(namer, frame->image))
		return NULL;

	const struct op_symbol *symbol = op_symtab_find(&names->binary.functions, frame->offset);

	if (symbol) {
		name->symbol = shown_name(namer, names, symbol);
		name->symbol_offset = symbol->offset;
		name->is_function = true;
	} else if (image->kind == ODB_IMAGE_KERNEL_FUNCTION) {
		name->symbol = names->name;
		name->is_function = true;
	} else {
		const struct op_symbol *range =
			op_symtab_find(&names->binary.ranges, frame->offset);

		name->symbol_offset = range ? range->offset : frame->offset;
		name->symbol = stand_in_name(namer, image, name->symbol_offset);
		name->is_in_bare_image = !names->binary.functions.symbols.count &&
					 !names->binary.ranges.symbols.count;
	}
	name->address = image->start + op_binary_address(&names->binary, frame->offset);
	name->symbol_address = name->address - (frame->offset - name->symbol_offset);
	return name->symbol ? name : NULL;
}

struct unnamed {
	uint32_t image;
	uint64_t samples;
};

static int by_samples(const void *a, const void *b)
{
	return OP_COMPARE(((const struct unnamed *)b)->samples,
			  ((const struct unnamed *)a)->samples);
}

void namer_explain(const struct namer *namer, struct op_warner warner)
{
	const struct odb_samples *sum = &namer->profile->sum;
	OP_AUTO(op_freep) struct unnamed *unnamed = calloc(sum->images.count + 1, sizeof(*unnamed));
	size_t explained = 0;
	uint64_t total = 0;

	if (!unnamed)
		return;
	OP_FOR_EACH (counter, &sum->counters) {
		OP_FOR_EACH (count, &counter->counts[ODB_STACKS]) {
			uint32_t frame = sum->nodes.items[count->node].frame;
			uint32_t image = sum->frames.items[frame].image;

			total += count->samples;
			unnamed[image].image = image;
			if (namer->frames[frame].symbol && !namer->frames[frame].is_function)
				unnamed[image].samples += count->samples;
		}
	}
	qsort(unnamed, sum->images.count, sizeof(*unnamed), by_samples);
	for (const struct unnamed *next = unnamed; next->samples; next++) {
		const struct image_names *names = &namer->images[next->image];
		double percent = 100.0 * (double)next->samples / (double)total;
		bool is_stripped = sum->images.items[next->image].kind == ODB_IMAGE_FILE;

		if (names->problem ? percent < 0.1 : !is_stripped || percent < 5)
			continue;
		if (explained++ < MOST_EXPLANATIONS)
			op_warn(&warner, "%.1f%% of the samples have no name in %s: %s", percent,
				names->name,
				names->problem ? names->problem
					       : "it is stripped; install its debug symbols");
	}
	if (explained > MOST_EXPLANATIONS)
		op_warn(&warner, "%zu more images lack names", explained - MOST_EXPLANATIONS);
}
