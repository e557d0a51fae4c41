/* Where functions begin and end, from the unwind information that stripping leaves in place. */
#pragma once

#include "libop/symbols/cfi.h"
#include "libop/symbols/spans.h"

/** All zeros is an empty one. */
struct op_extents {
	struct op_cfi cfi;
	/* The linker's sorted index, whose numbers count from index_address... */
	struct op_cursor index;
	uint64_t index_address;
	/* ...or ours, where it made none. */
	struct op_spans spans;
};

/** Returns 0 or -ENOMEM. Entries that cannot be read are left out. */
int op_extents_init(struct op_extents *extents, const struct op_object *object);
void op_extents_free(struct op_extents *extents);

static inline bool op_extents_are_empty(const struct op_extents *extents)
{
	return !extents->index.left && !extents->spans.list.count;
}

/** The last function that starts at or before @address, which may end before it too. Its size is
 *  0 if there is none. */
struct op_span op_extents_before(const struct op_extents *extents, uint64_t address);

/** The first start after @address, or UINT64_MAX. */
uint64_t op_extents_next(const struct op_extents *extents, uint64_t address);
