/* The stretches of wall time that a profile's slices cover. */
#pragma once

#include "libop/base/array.h"
#include "utils/profile/when.h"

/** In order and apart. Between two of them lies a gap. All zeros is none. */
typedef OP_ARRAY(struct when_range) coverage;

/** Returns 0 or -ENOMEM. */
int coverage_add(coverage *covered, struct when_range range);

/** From the start of the first stretch to the end of the last. There must be one. */
static inline struct when_range coverage_extent(const coverage *covered)
{
	return (struct when_range){ covered->items[0].since,
				    covered->items[covered->count - 1].until };
}

/** Tell of the gaps, and of the ends of @wanted that are not covered. */
void coverage_explain(const coverage *covered, struct when_range wanted, struct op_warner warner);
