/* Reports on details: those of the query's family take the place of a profile's stacks. */
#pragma once

#include "libdb/odb_details.h"
#include "utils/profile/profile.h"

/** Make the exchange, once the samples have been chosen. Shares are still of all samples, except
 *  that those of branches are of all branches. Events without such details go last. Fails if
 *  no details are left. */
int details_show(struct profile *profile, struct op_warner warner, struct op_error *error);

/** Whether any of the profile's details has a trait of this enum odb_image_kind. */
bool details_have(const struct profile *profile, uint32_t kind);

/** How many different fields the specification chooses. */
size_t details_count_fields(const struct profile *profile);

/** A number that some details have: a latency, or for a branch whether it was mispredicted. */
struct measure {
	uint64_t sum;
	/* How many had it. */
	uint64_t samples;
};

/** That of one of the counts of a profile that shows details. */
struct measure details_measure(const struct profile *profile, const struct odb_count *count);

static inline double measure_mean(struct measure measure)
{
	return (double)measure.sum / (double)measure.samples;
}
