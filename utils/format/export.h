/* What pprof and callgrind have in common. Both have two columns for each event: its samples, then
 * their weight. */
#pragma once

#include "utils/profile/names.h"

struct column_name {
	/* Letters, digits and underscores, and a letter first. */
	char text[sizeof(((struct odb_event *)0)->name) + 32];
	/* It is in nanoseconds. */
	bool is_time;
};

/** The columns count from 0, at @first_counter. Events of one name get numbers. */
struct column_name column_name(const struct profile *profile, uint32_t first_counter,
			       size_t column);

struct sums_key {
	uint32_t first;
	uint32_t second;
};

/** Rows of numbers. Set the width and zero the rest. */
struct sums {
	size_t width;
	OP_SET(struct sums_key) keys;
	OP_ARRAY(int64_t) values;
};

void sums_free(struct sums *sums);

/** Find or add a row, which is valid until the next is added. NULL if memory is short. */
int64_t *sums_row(struct sums *sums, struct sums_key key);

static inline void sums_add(int64_t *sum, uint64_t more)
{
	if (__builtin_add_overflow(*sum, more, sum))
		*sum = INT64_MAX;
}

/** Whether an image only marks a cut, a wait or an address in no mapping. */
static inline bool export_is_mark(const struct odb_image *image)
{
	return image->kind == ODB_IMAGE_CUT || image->kind == ODB_IMAGE_WAIT ||
	       image->kind == ODB_IMAGE_UNKNOWN;
}

/** A place's offset in its image; for generated code, its address. */
static inline uint64_t export_offset(const struct code_place *place)
{
	return place->function_offset + (place->address - place->function_address);
}

/** The linker's address, or 0. Exports get passed around, so they do not tell where the kernel was
 *  loaded: without a vmlinux, its addresses are offsets. */
uint64_t export_address(const struct profile *profile, const struct frame_name *name);

/** As namer_calls(), and for generated code too. There is at least one, perhaps without a file. */
int export_calls(struct namer *namer, const struct frame_name *name, op_source_frames *calls);
