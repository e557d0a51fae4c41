/* The equal steps of time into which a timeline sorts slices. */
#pragma once

#include "libdb/odb_model.h"
#include "libop/base/array.h"
#include "utils/profile/when.h"

/** All zeros is a profile without steps. */
struct steps {
	uint64_t start;
	uint64_t length;
	/* For each, how long the profile's first event was recorded in it. */
	OP_ARRAY(uint64_t) recorded;
};

/** Lay out about @most round steps over @extent, none shorter than the @longest_slice, since a
 *  slice cannot be divided. Returns 0 or -ENOMEM. */
int steps_plan(struct steps *steps, struct when_range extent, uint64_t longest_slice, size_t most);

/** The step that has the middle of a slice. */
size_t steps_find(const struct steps *steps, const struct odb_info *slice);
