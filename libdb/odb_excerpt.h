/* A part of a slice or a roll-up that is a sound one by itself, and tells nothing of the rest. */
#pragma once

#include "libdb/odb_samples.h"

struct odb_choice {
	bool counters[ODB_MAX_COUNTERS];
	/* As in odb_selection. */
	bool (*wants)(void *context, uint32_t sample_context, uint32_t leaf_image);
	void *context;
};

/** Fill the empty @part. The samples that are left out count as filtered. A roll-up becomes one
 *  moment if its totals cannot be divided as its stacks are. Returns 0 or -ENOMEM. */
int odb_excerpt(struct odb_samples *part, const struct odb_samples *samples,
		const struct odb_choice *choice);
