#include "utils/profile/names.h"

#include <inttypes.h>

#include "libop/base/cleanup.h"
#include "libop/base/map.h"
#include "libop/base/text.h"
#include "libop/symbols/demangle.h"
#include "utils/profile/named.h"
#include "utils/profile/path.h"

struct image_names {
	const char *name;
	/* The regions of one JIT all have the code of the first. Otherwise its own number. */
	uint32_t first;
	bool is_jit;
	/* NULL until it is needed. */
	struct code *code;
};

struct namer {
	const struct profile *profile;
	enum name_style style;
	struct op_warner warner;
	struct op_pool warnings;
	struct op_pool strings;
	/* By the address of a name as its image has it. */
	struct op_map shown;
	struct op_map files;
	/* By the address of a tidied path: the first spelling of it that was met. */
	struct op_map spellings;
	struct image_names *images;
	struct frame_name *frames;
};

static int join_regions(struct namer *namer)
{
	OP_AUTO(op_map_free) struct op_map by_id = { 0 };

	for (uint32_t i = 0; i < namer->profile->sum.images.count; i++) {
		const struct odb_image *image = &namer->profile->sum.images.items[i];
		struct image_names *names = &namer->images[i];
		uint64_t key = op_hash_mix(image->id.high, image->id.low);
		const struct image_names *first =
			image->kind == ODB_IMAGE_ANON ? op_map_get(&by_id, key) : NULL;

		names->first = first ? first->first : i;
		names->is_jit = first || profile_has_jit_names(namer->profile, image);
		if (names->is_jit && op_map_put(&by_id, key, names))
			return -ENOMEM;
	}
	return 0;
}

OP_DEFINE_CLEANUP(struct namer, namer_destroy)

int namer_create(const struct profile *profile, enum name_style style, struct op_warner warner,
		 struct namer **ret)
{
	OP_AUTO(namer_destroyp) struct namer *namer = calloc(1, sizeof(*namer));
	OP_AUTO(op_buffer_free) struct op_buffer name = { 0 };
	const struct odb_samples *sum = &profile->sum;

	if (!namer)
		return -ENOMEM;
	namer->profile = profile;
	namer->style = style;
	namer->warner = warner;
	namer->images = calloc(sum->images.count + 1, sizeof(*namer->images));
	namer->frames = calloc(sum->frames.count + 1, sizeof(*namer->frames));
	if (!namer->images || !namer->frames || join_regions(namer))
		return -ENOMEM;
	for (size_t i = 0; i < sum->images.count; i++) {
		name.size = 0;
		profile_image_name(profile, &sum->images.items[i], &name);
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
	op_map_free(&namer->files);
	op_map_free(&namer->spellings);
	op_pool_free(&namer->warnings);
	op_pool_free(&namer->strings);
	free(namer->images);
	free(namer->frames);
	free(namer);
}

const char *namer_image(const struct namer *namer, uint32_t image)
{
	return namer->images[image].name;
}

const struct code *namer_code(const struct namer *namer, uint32_t image)
{
	return namer->images[namer->images[image].first].code;
}

/* Several images may meet with one problem. */
static void warn_once(void *context, const char *message)
{
	struct namer *namer = context;

	if (op_pool_find(&namer->warnings, message))
		return;
	op_pool_intern(&namer->warnings, message);
	op_warn(&namer->warner, "%s", message);
}

static int load_code(struct namer *namer, uint32_t number)
{
	struct image_names *names = &namer->images[number];
	struct op_warner warner = { warn_once, namer };

	return names->code ? 0 : code_open(namer->profile, number, warner, &names->code);
}

static char *demangle(enum name_style style, const char *raw)
{
	switch (style) {
	case NAMES_FULL:
		return op_demangle(raw);
	case NAMES_SHORT:
		return op_demangle_short(raw);
	case NAMES_BRIEF:
		return op_demangle_brief(raw);
	default:
		return NULL;
	}
}

static const char *shown_name(struct namer *namer, const char *raw)
{
	const char *shown = op_map_get(&namer->shown, (uintptr_t)raw);

	if (shown)
		return shown;

	OP_AUTO(op_freep) char *plain = demangle(namer->style, raw);

	shown = op_pool_intern(&namer->strings, plain ? plain : raw);
	return shown && !op_map_put(&namer->shown, (uintptr_t)raw, (void *)shown) ? shown : NULL;
}

static const char *stand_in_name(struct namer *namer, uint32_t number, uint64_t offset)
{
	const struct odb_image *image = &namer->profile->sum.images.items[number];
	OP_AUTO(op_buffer_free) struct op_buffer name = { 0 };

	/* These offsets are run-time addresses or causes, which would only scatter the samples. */
	if (image->kind == ODB_IMAGE_KERNEL && !image->start && image->origin == ODB_FROM_OPSIGHT)
		op_buffer_printf(&name, "[kernel]");
	else if (image->kind == ODB_IMAGE_UNKNOWN || image->kind == ODB_IMAGE_CUT ||
		 image->kind == ODB_IMAGE_WAIT)
		op_buffer_printf(&name, "%s", image->name);
	else
		op_buffer_printf(&name, "%s+0x%" PRIx64,
				 namer->images[number].is_jit ? PROFILE_JIT_NAME
							      : op_base_name(image->name),
				 offset);
	return name.failed ? NULL : op_pool_intern(&namer->strings, op_buffer_text(&name));
}

const char *namer_function(struct namer *namer, uint32_t image, const struct op_function *function)
{
	return function->name ? shown_name(namer, function->name)
			      : stand_in_name(namer, image, function->offset);
}

const struct frame_name *namer_look_up(struct namer *namer, const struct odb_frame *frame,
				       struct frame_name *name)
{
	name->image = namer->images[frame->image].first;
	if (load_code(namer, name->image) ||
	    code_find(namer->images[name->image].code, frame, &name->place))
		return NULL;

	struct op_function function = { .name = name->place.function,
					.offset = name->place.function_offset };

	if (name->place.named)
		function.name = name->place.named->symbol;
	name->symbol = name->place.precision == CODE_FOLDED
			       ? op_pool_intern(&namer->strings, NAMES_FOLDED)
			       : namer_function(namer, frame->image, &function);
	return name->symbol ? name : NULL;
}

const struct frame_name *namer_frame(struct namer *namer, uint32_t number)
{
	struct frame_name *name = &namer->frames[number];

	return name->symbol ? name
			    : namer_look_up(namer, &namer->profile->sum.frames.items[number], name);
}

int namer_variable(struct namer *namer, uint32_t number, const char **name)
{
	const struct odb_frame *frame = &namer->profile->sum.frames.items[number];
	int err = load_code(namer, frame->image);

	if (!err)
		err = code_find_variable(namer->images[frame->image].code, frame, name);
	return err || !*name || (*name = shown_name(namer, *name)) ? err : -ENOMEM;
}

const struct frame_name *namer_known_frame(const struct namer *namer, uint32_t number)
{
	return namer->frames[number].symbol ? &namer->frames[number] : NULL;
}

const char *namer_row_symbol(const struct namer *namer, const struct frame_name *name)
{
	return name->place.is_in_bare_image ? namer_image(namer, name->image) : name->symbol;
}

/* Each unit of a program may reach a header by another way. One of those stands for all, rather
 * than the tidied path, which misses the file if ".." follows a symbolic link. */
static const char *shown_file(struct namer *namer, const char *raw)
{
	const char *shown = op_map_get(&namer->files, (uintptr_t)raw);

	if (shown)
		return shown;

	OP_AUTO(op_freep) char *tidy = path_tidy(raw);
	uintptr_t key = tidy ? (uintptr_t)op_pool_intern(&namer->strings, tidy) : 0;

	shown = op_map_get(&namer->spellings, key);
	if (!shown)
		shown = op_pool_intern(&namer->strings, raw);
	if (!key || !shown || op_map_put(&namer->spellings, key, (void *)shown) ||
	    op_map_put(&namer->files, (uintptr_t)raw, (void *)shown))
		return NULL;
	return shown;
}

static int show_source(struct namer *namer, struct op_source_frame *source)
{
	if (source->function && !(source->function = shown_name(namer, source->function)))
		return -ENOMEM;
	return source->file && !(source->file = shown_file(namer, source->file)) ? -ENOMEM : 0;
}

int namer_line(struct namer *namer, const struct code_place *place, struct op_source_frame *ret)
{
	int err = -ENOENT;

	if (place->binary)
		err = op_binary_line(place->binary, place->binary_offset, ret);
	else if (place->jit_lines && place->precision == CODE_EXACT)
		err = jit_lines_find(place->jit_lines, place->birth,
				     place->address - place->function_address, ret);
	if (err)
		*ret = (struct op_source_frame){ 0 };
	return err == -ENOMEM ? err : show_source(namer, ret);
}

int namer_calls(struct namer *namer, const struct code_place *place, op_source_frames *calls)
{
	if (code_calls(place, calls))
		return -ENOMEM;
	OP_FOR_EACH (call, calls)
		if (show_source(namer, call))
			return -ENOMEM;
	return 0;
}

int namer_function_line(struct namer *namer, const struct code_place *place,
			struct op_source_frame *ret)
{
	struct code_place start = place_at(place, place->function_address);
	op_source_frames calls = { 0 };
	int err = place->is_in_bare_image ? 0 : namer_calls(namer, &start, &calls);

	*ret = !err && calls.count ? calls.items[calls.count - 1] : (struct op_source_frame){ 0 };
	op_array_free(&calls);
	if (err || !place->jit_lines)
		return err;
	err = jit_lines_first(place->jit_lines, place->birth, ret);
	return err == -ENOMEM ? err : show_source(namer, ret);
}
