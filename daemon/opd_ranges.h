/* Where an image's functions are, without their names, in about four bytes each. */
#pragma once

#include "libop/base/array.h"
#include "libop/base/buffer.h"

struct opd_range {
	uint64_t offset;
	uint64_t size;
};

/** Where a group of ranges starts, in the image and among the packed numbers. */
struct opd_range_group {
	uint64_t offset;
	size_t position;
};

/** All zeros is an empty set. */
struct opd_ranges {
	OP_ARRAY(struct opd_range_group) groups;
	struct op_buffer packed;
	size_t count;
	uint64_t end;
};

void opd_ranges_free(struct opd_ranges *ranges);

/** A range that starts before the end of the last is left out. Returns 0 or -ENOMEM. */
int opd_ranges_add(struct opd_ranges *ranges, struct opd_range range);

bool opd_ranges_find(const struct opd_ranges *ranges, uint64_t offset, struct opd_range *ret);

static inline size_t opd_ranges_size(const struct opd_ranges *ranges)
{
	return ranges->packed.size + ranges->groups.count * sizeof(struct opd_range_group);
}
