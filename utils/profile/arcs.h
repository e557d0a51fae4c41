/* The calls in a profile, from one frame to the next. */
#pragma once

#include "utils/profile/profile.h"

struct arc {
	/* A node whose innermost frame made the call. */
	uint32_t caller;
	/* Likewise what was called; with who ran it, and the samples that went through the call. */
	struct odb_count callee;
	/* A roll-up's leaf: these samples fell in the callee, but are counted in the caller's
	 * [folded]. */
	bool is_leaf;
};

/** Returns 0 or a negative errno, which ends the search. */
typedef int arc_fn(void *context, const struct arc *arc);

/** Pass on a counter's calls: those within its stacks, where recursion counts each time, and those
 *  that came without a stack. The same two frames may come more than once.
 *  Stacks that end in unlisted symbols count too. */
int arcs_find(const struct profile *profile, uint32_t counter, arc_fn *take, void *context);
