/* How much history a store keeps, and how finely. A limit of 0 is none. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { OP_MAX_TIERS = 4 };

/** From this age on, slices are merged into roll-ups of this length. */
struct op_tier {
	uint64_t age;
	uint64_t length;
};

struct op_retention {
	uint64_t keep;
	uint64_t max_disk;
	uint64_t min_free;
	/* By age. Each length is a multiple of the one before. */
	struct op_tier tiers[OP_MAX_TIERS];
	size_t tier_count;
};

static inline bool op_retention_is_set(const struct op_retention *retention)
{
	return retention->keep || retention->max_disk || retention->min_free ||
	       retention->tier_count;
}
