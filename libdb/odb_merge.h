/* Adding one set of samples to another. */
#pragma once

#include "libdb/odb_samples.h"

#define ODB_SKIPPED UINT64_MAX

/** What odb_samples_merge() takes over. All zeros is everything but totals. */
struct odb_selection {
	/* For each counter of the source, the one to add it to, or ODB_NONE. */
	const uint32_t *counters;
	/* Whether to take a count, by its numbers in the source. */
	bool (*wants)(void *context, uint32_t sample_context, uint32_t leaf_image);
	/* May blur a context, so that more adds up. It leaves the application alone. */
	void (*edit_context)(void *context, struct odb_context *who, struct odb_labels *labels);
	void *context;
	/* Cut stacks down to their innermost frame. */
	bool without_callers;
	bool without_details;
	/* Each of the source's arcs has a caller, and wants() is asked about that. */
	bool chooses_arcs_by_caller;
	/* If not 0, takes the place of each context's start time. */
	uint64_t stamp;
	/* Take totals too: for each moment of the source, the sum's. A slice is one moment. */
	const uint32_t *moments;
	/* Take a roll-up's totals in place of its stacks: for each moment, a stamp or ODB_SKIPPED.
	 */
	const uint64_t *moment_stamps;
};

/** Add the counts and statistics of @from to @sum, whose counts make sense once they are compacted.
 *  After -ENOMEM @sum is only fit to be freed. */
int odb_samples_merge(struct odb_samples *sum, const struct odb_samples *from,
		      const struct odb_selection *selection);

/** Fill the empty @copy with the compacted counts of @samples, and only what those refer to. */
int odb_samples_copy(struct odb_samples *copy, const struct odb_samples *samples);
