#include "utils/profile/names.h"

#include <inttypes.h>

#include "libop/base/cleanup.h"
#include "libop/base/map.h"
#include "libop/base/text.h"
#include "libop/symbols/demangle.h"
#include "utils/profile/code.h"

enum { MOST_EXPLANATIONS = 8 };

struct image_names {
	const char *name;
	/* NULL until it is needed. */
	struct code *code;
};

struct namer {
	const struct profile *profile;
	bool demangles;
	struct op_warner warner;
	struct op_pool strings;
	/* By the address of a name as its image has it. */
	struct op_map shown;
	struct image_names *images;
	struct frame_name *frames;
};

OP_DEFINE_CLEANUP(struct namer, namer_destroy)

int namer_create(const struct profile *profile, bool demangles, struct op_warner warner,
		 struct namer **ret)
{
	OP_AUTO(namer_destroyp) struct namer *namer = calloc(1, sizeof(*namer));
	OP_AUTO(op_buffer_free) struct op_buffer name = { 0 };
	const struct odb_samples *sum = &profile->sum;

	if (!namer)
		return -ENOMEM;
	namer->profile = profile;
	namer->demangles = demangles;
	namer->warner = warner;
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
	for (size_t i = 0; namer->images && i < namer->profile->sum.images.count; i++)
		code_close(namer->images[i].code);
	op_map_free(&namer->shown);
	op_pool_free(&namer->strings);
	free(namer->images);
	free(namer->frames);
	free(namer);
}

const char *namer_image(const struct namer *namer, uint32_t image)
{
	return namer->images[image].name;
}

static int load_code(struct namer *namer, uint32_t number)
{
	struct image_names *names = &namer->images[number];

	return names->code ? 0 : code_open(namer->profile, number, namer->warner, &names->code);
}

static const char *shown_name(struct namer *namer, const char *raw)
{
	const char *shown = op_map_get(&namer->shown, (uintptr_t)raw);

	if (shown)
		return shown;

	OP_AUTO(op_freep) char *plain = namer->demangles ? op_demangle(raw) : NULL;

	shown = op_pool_intern(&namer->strings, plain ? plain : raw);
	return shown && !op_map_put(&namer->shown, (uintptr_t)raw, (void *)shown) ? shown : NULL;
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

	struct code_place place;

	if (load_code(namer, frame->image) || code_find(names->code, frame->offset, &place))
		return NULL;
	name->symbol = place.function ? shown_name(namer, place.function)
				      : stand_in_name(namer, image, place.function_offset);
	name->is_function = place.function;
	name->is_in_bare_image = place.is_in_bare_image;
	name->symbol_offset = place.function_offset;
	name->symbol_address = place.function_address;
	name->address = place.address;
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

void namer_explain(const struct namer *namer)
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
		const char *reason = code_explain(names->code, percent);

		if (reason && explained++ < MOST_EXPLANATIONS)
			op_warn(&namer->warner, "%.1f%% of the samples have no name in %s: %s",
				percent, names->name, reason);
	}
	if (explained > MOST_EXPLANATIONS)
		op_warn(&namer->warner, "%zu more images lack names",
			explained - MOST_EXPLANATIONS);
}
