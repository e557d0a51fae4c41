/* A profile's first event over time: the same steps for each group of samples. */
#pragma once

#include "utils/profile/groups.h"

struct timeline_cell {
	uint64_t samples;
	uint64_t weight;
};

struct timeline_row {
	const struct group *group;
	struct timeline_cell total;
	/* One per step. */
	struct timeline_cell *cells;
};

/** All zeros is an empty one. */
struct timeline {
	const struct profile *profile;
	struct groups groups;
	/* Largest first. */
	OP_ARRAY(struct timeline_row) rows;
	/* The sum of the groups that have no row; it has no group. */
	struct timeline_row rest;
	size_t rest_count;
};

/** Fill the empty @timeline, which the caller frees whatever the result, from a profile that was
 *  loaded with steps. Groups below @threshold percent, or beyond @most_rows, go into the rest.
 *  Returns 0 or -ENOMEM. */
int timeline_build(struct timeline *timeline, const struct profile *profile, struct namer *namer,
		   struct group_keys keys, double threshold, size_t most_rows);

void timeline_free(struct timeline *timeline);

/** As profile_rate(), while @step was being recorded. */
double timeline_rate(const struct timeline *timeline, const struct timeline_row *row, size_t step);

/** The same over all steps. */
double timeline_mean(const struct timeline *timeline, const struct timeline_row *row);
