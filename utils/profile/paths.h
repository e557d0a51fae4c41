/* The first event's stacks by name: a path is a function, under the path that called it. Inlined
 * calls are functions too, and a short cycle of calls that repeats at once is there only once. */
#pragma once

#include "utils/profile/groups.h"

/** Stands for the callers of a sample that was recorded without them. */
#define PATHS_NO_STACK "[no stack]"

/** The strings are the namer's. */
struct path_function {
	const char *symbol;
	/* NULL for the marks that stand in for callers, and for the kind of a wait. */
	const char *image;
};

struct path {
	/* It has a lower number. A path without one is a group's, and has that in place of a
	 * function. */
	uint32_t caller;
	uint32_t function;
	struct amount self;
	struct amount total;
	bool is_recursive;
	/* In an order in which the paths below it follow it directly: its place, and the next after
	 * those. */
	uint32_t first;
	uint32_t end;
};

/** All zeros is empty. */
struct paths {
	/* Without keys there is one. */
	struct groups groups;
	OP_SET(struct path_function) functions;
	OP_ARRAY(struct path) all;
};

/** Fill the empty @paths, which the caller frees whatever the result. The @keys ask only who ran.
 *  Returns 0 or -ENOMEM. */
int paths_build(struct paths *paths, const struct profile *profile, struct namer *namer,
		struct group_keys keys);

void paths_free(struct paths *paths);
