/* Derived events, which are stored as details of another event, as counters of their own. */
#pragma once

#include "libdb/odb_samples.h"
#include "utils/profile/spec.h"

/** Whether event: names one that may be derived. */
bool derived_are_wanted(const struct spec *spec);

/** A reader's samples, with more counters after their own. */
struct derived {
	/* It borrows all but its list of counters, and the counts of the new ones. */
	struct odb_samples view;
	size_t first;
};

/** Fill the zeroed @derived with those that event: names, and free it whatever the result. Only the
 *  innermost frames of their stacks are code. Returns 0 or -ENOMEM. */
int derived_find(struct derived *derived, const struct odb_samples *samples,
		 const struct spec *spec);

void derived_free(struct derived *derived);
