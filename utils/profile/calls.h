/* The traced calls of a profile's first event of calls, by the names of their paths. */
#pragma once

#include "utils/profile/names.h"

struct call_path {
	/* An earlier row, or ODB_NONE. */
	uint32_t parent;
	uint32_t depth;
	/* The namer's. The image is NULL for the mark of a cut path. */
	const char *symbol;
	const char *image;
	/* Without calls, the function is only known as a caller. */
	struct odb_call_cost cost;
	uint64_t median;
	uint64_t p99;
};

/** All zeros is empty. */
struct call_paths {
	uint32_t counter;
	/* Each is followed by those that it calls, the one with the most time first. */
	OP_ARRAY(struct call_path) rows;
	/* Below the threshold. */
	size_t hidden;
};

/** Fails if the profile has no traced calls, and warns of those that it lacks. */
int call_paths_check(const struct profile *profile, struct op_warner warner,
		     struct op_error *error);

/** Fill the empty @paths, which the caller frees whatever the result, with those that have at least
 *  @threshold percent of the time. The profile has passed the check. Returns 0 or -ENOMEM. */
int call_paths_build(struct call_paths *paths, const struct profile *profile, struct namer *namer,
		     double threshold);

void call_paths_free(struct call_paths *paths);
