#include "daemon/opd_functions.h"

#include <signal.h>
#include <sys/param.h>

#include "daemon/opd_ranges.h"
#include "daemon/opd_symbols.h"
#include "libdb/odb_images.h"
#include "libdb/odb_jit_names.h"
#include "libdb/odb_symbols.h"
#include "libop/base/cleanup.h"
#include "libop/base/file.h"
#include "libop/elf/identity.h"

enum {
	/* For all images together. One image may have as much again while it is loaded. */
	MOST_MEMORY = 4 << 20,
	MOST_JIT_ENTRIES = 1 << 16,
	/* Frames in an order that defeats the cache are left alone in the end. */
	MOST_LOADS = 64,
	/* HotSpot, which names its code only when asked, starts functions at multiples of this. */
	JIT_ALIGNMENT = 32,
};

/* What is known of the code of one id. */
struct known {
	bool is_loaded;
	unsigned loads;
	uint64_t used_at;
	size_t size;
	struct opd_ranges ranges;
	/* NULL without a log. */
	struct odb_jit_names *jit;
	struct odb_jit_excerpt excerpt;
};

struct opd_functions {
	int images_fd;
	/* These two are numbered alike. */
	odb_ids ids;
	OP_ARRAY(struct known) known;
	size_t size;
	uint64_t uses;
};

int opd_functions_create(int images_fd, struct opd_functions **ret)
{
	*ret = calloc(1, sizeof(**ret));
	if (!*ret)
		return -ENOMEM;
	(*ret)->images_fd = images_fd;
	return 0;
}

static void unload(struct opd_functions *functions, struct known *known)
{
	opd_ranges_free(&known->ranges);
	odb_jit_names_destroy(OP_TAKE(known->jit));
	functions->size -= known->size;
	known->size = 0;
	known->is_loaded = false;
}

void opd_functions_destroy(struct opd_functions *functions)
{
	if (!functions)
		return;
	OP_FOR_EACH (known, &functions->known)
		unload(functions, known);
	op_array_free(&functions->known);
	odb_ids_free(&functions->ids);
	free(functions);
}

/* Reports check a copy against its id, and cannot do that for what was made from it. */
static int save_from_copy(int images_fd, struct op_id id, uint64_t hash_seed)
{
	OP_AUTO(op_closep)
	int fd = op_open_regular(images_fd, odb_kept_name(id, ODB_KEPT_FILE).text);
	struct stat status;
	struct op_id found;

	if (fd < 0 || fstat(fd, &status) < 0)
		return fd < 0 ? fd : op_errno();

	int err = op_file_identity(fd, hash_seed, &found);

	if (err)
		return err;
	return opd_symbols_save(&(struct opd_symbols_order){ images_fd, id,
							     op_id_equal(id, found) ? fd : -1,
							     .group = opd_symbols_group(&status) });
}

static bool is_lacking(int err)
{
	return err == -ENOENT || err == -EBADMSG;
}

int opd_functions_save(struct opd_functions *functions, struct op_id id)
{
	int images_fd = functions->images_fd;
	struct op_error ignored;
	uint64_t hash_seed;
	struct stat copy;
	int err = odb_symbols_read(images_fd, id, &(struct odb_symbols_reader){ 0 }, &ignored);

	if (is_lacking(err)) {
		err = odb_store_hash_seed(images_fd, &hash_seed);
		if (!err)
			err = save_from_copy(images_fd, id, hash_seed);
	} else if (!err && fsync(images_fd) < 0) {
		/* Whoever wrote them may have been killed just before that. */
		err = op_errno();
	}
	if (err || fstatat(images_fd, odb_kept_name(id, ODB_KEPT_FILE).text, &copy, 0) < 0)
		return err;
	return opd_symbols_share(images_fd, id, opd_symbols_group(&copy));
}

static int add_range(void *ranges, const struct odb_run *run)
{
	return opd_ranges_size(ranges) < MOST_MEMORY
		       ? opd_ranges_add(ranges, (struct opd_range){ run->offset, run->size })
		       : 0;
}

static int read_ranges(int images_fd, struct op_id id, struct opd_ranges *ranges)
{
	struct odb_symbols_reader reader = { add_range, .context = ranges };
	struct op_error ignored;
	int err = odb_symbols_read(images_fd, id, &reader, &ignored);

	if (err)
		opd_ranges_free(ranges);
	return err;
}

static void make_room(struct opd_functions *functions, const struct known *spared, size_t limit)
{
	while (functions->size > limit) {
		struct known *oldest = NULL;

		OP_FOR_EACH (known, &functions->known)
			if (known->size && known != spared &&
			    (!oldest || known->used_at < oldest->used_at))
				oldest = known;
		if (!oldest)
			return;
		unload(functions, oldest);
	}
}

static void load(struct opd_functions *functions, const struct odb_image *image, uint64_t time,
		 struct known *known)
{
	int images_fd = functions->images_fd;

	unload(functions, known);
	known->is_loaded = true;
	if (known->loads++ >= MOST_LOADS)
		return;
	if (image->kind == ODB_IMAGE_ANON) {
		known->excerpt = (struct odb_jit_excerpt){ time, .most_entries = MOST_JIT_ENTRIES };
		odb_jit_names_load_excerpt(images_fd, image->id, &known->excerpt, &known->jit);
	} else if (is_lacking(read_ranges(images_fd, image->id, &known->ranges)) &&
		   !odb_image_is_kernel(image) &&
		   !save_from_copy(images_fd, image->id, image->hash_seed)) {
		read_ranges(images_fd, image->id, &known->ranges);
	}
	known->size = opd_ranges_size(&known->ranges) + odb_jit_names_size(known->jit);
	functions->size += known->size;
	make_room(functions, known, MOST_MEMORY);
}

/* NULL if the image has no id, or memory is short. Valid until the next call. */
static struct known *known_of(struct opd_functions *functions, const struct odb_image *image)
{
	uint32_t number;

	if (!op_id_is_set(image->id) || !op_array_reserve(&functions->known, 1) ||
	    op_set_intern(&functions->ids, &image->id, &number))
		return NULL;
	if (number == functions->known.count)
		functions->known.items[functions->known.count++] = (struct known){ 0 };

	struct known *known = &functions->known.items[number];

	known->used_at = ++functions->uses;
	if (!known->is_loaded)
		load(functions, image, 0, known);
	return known;
}

/* A frame of generated code, taken apart. */
struct generated {
	const struct known *known;
	uint32_t generation;
	struct odb_jit_range range;
	struct odb_jit_span span;
};

static bool tells_of(const struct odb_jit_excerpt *excerpt, struct odb_jit_span span)
{
	return span.first >= excerpt->valid_from &&
	       (span.last < excerpt->valid_until || excerpt->valid_until == UINT64_MAX);
}

/* Returns -ENOENT if there is no log, and -EFBIG if it says too much to fit. */
static int look_at_generated(struct opd_functions *functions, const struct odb_image *image,
			     const struct odb_frame *frame, struct generated *ret)
{
	struct known *known = known_of(functions, image);
	bool is_timed = odb_image_has_generations(image);
	uint64_t address = image->start + (is_timed ? (uint32_t)frame->offset : frame->offset);

	if (!known || !known->jit)
		return -ENOENT;
	*ret = (struct generated){ known,
				   is_timed ? (uint32_t)(frame->offset >> ODB_GENERATION_SHIFT) : 0,
				   { address, address + frame->span },
				   ODB_JIT_ANY_TIME };
	if (is_timed)
		ret->span = odb_jit_names_span(known->jit, ret->generation);
	if (!tells_of(&known->excerpt, ret->span) && (ret->span.first < known->excerpt.valid_from ||
						      ret->span.first >= known->excerpt.next_start))
		load(functions, image, ret->span.first, known);
	return known->jit && tells_of(&known->excerpt, ret->span) ? 0 : -EFBIG;
}

static void widen_to(struct odb_frame *frame, uint64_t offset, uint64_t size)
{
	if (size && size <= ODB_ANYWHERE && frame->offset - offset < size &&
	    frame->span < size - (frame->offset - offset)) {
		frame->offset = offset;
		frame->span = (uint32_t)(size - 1);
	}
}

static bool may_name_it_later(const struct odb_image *image)
{
	return op_id_is_set(image->id) && (pid_t)image->tgid > 0 &&
	       (!kill((pid_t)image->tgid, 0) || errno == EPERM);
}

static void widen_generated(struct opd_functions *functions, const struct odb_image *image,
			    struct odb_frame *frame)
{
	struct odb_jit_function function;
	struct generated code;
	int err = look_at_generated(functions, image, frame, &code);

	if (!err)
		err = odb_jit_names_find(code.known->jit, code.range.first, code.span, &function);
	/* Addresses that are too rare to be kept one by one may be worth keeping together. */
	if (err == -ENOENT && may_name_it_later(image))
		widen_to(frame, frame->offset - frame->offset % JIT_ALIGNMENT, JIT_ALIGNMENT);
	if (err)
		return;

	/* A function may reach into the next region, which is another image. */
	struct odb_jit_range whole = {
		MAX(function.address, image->start),
		MIN(function.address + function.size, image->start + image->size) - 1
	};
	const char *name = function.name;

	if (whole.first <= code.range.first && code.range.first <= whole.last &&
	    !odb_jit_names_find_range(code.known->jit, whole, code.span, &function) &&
	    !strcmp(name, function.name))
		widen_to(frame, frame->offset - (code.range.first - whole.first),
			 whole.last - whole.first + 1);
}

void opd_functions_widen(struct opd_functions *functions, const struct odb_image *image,
			 struct odb_frame *frame)
{
	const struct known *known;
	struct opd_range range;

	if (frame->span == ODB_ANYWHERE)
		return;
	if (image->kind == ODB_IMAGE_KERNEL_FUNCTION)
		widen_to(frame, 0, image->size);
	else if (image->kind == ODB_IMAGE_ANON)
		widen_generated(functions, image, frame);
	else if ((known = known_of(functions, image)) &&
		 opd_ranges_find(&known->ranges, frame->offset, &range))
		widen_to(frame, range.offset, range.size);
}

void opd_functions_settle(struct opd_functions *functions, const struct odb_image *image,
			  struct odb_frame *frame)
{
	struct generated code;

	if (!odb_image_has_generations(image))
		return;
	if (frame->span == ODB_ANYWHERE) {
		frame->offset = (uint32_t)frame->offset;
	} else if (!look_at_generated(functions, image, frame, &code)) {
		uint64_t generation =
			odb_jit_names_settle(code.known->jit, code.range, code.generation,
					     code.known->excerpt.valid_from);

		frame->offset = generation << ODB_GENERATION_SHIFT | (uint32_t)frame->offset;
	}
}
