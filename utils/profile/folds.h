/* The stacks that a roll-up has folded. A fold is all those of one context that end anywhere in one
 * image. Its leaves say which functions its samples were in, but not under which of its stacks. */
#pragma once

#include "libop/base/map.h"
#include "utils/profile/profile.h"

struct fold {
	/* One of its stacks, with the sum of them all. */
	struct odb_count sum;
	/* The callers that they share, or ODB_NONE. */
	uint32_t common;
	/* For folds_open(). */
	bool is_to_open;
	/* For a filter: what it found in the stacks, and how much of them it took out. */
	unsigned marks;
	struct amount dropped;
};

/** All zeros is empty. */
struct folds {
	const struct odb_samples *sum;
	OP_ARRAY(struct fold) all;
	struct op_map by_key;
};

void folds_free(struct folds *folds);

/** Replace @folds with those of a counter. Returns 0 or -ENOMEM. */
int folds_find(struct folds *folds, const struct profile *profile, uint32_t counter);

/* These two return NULL if there is none. */
struct fold *fold_of_stack(const struct folds *folds, const struct odb_count *stack);
struct fold *fold_of_leaf(const struct folds *folds, const struct odb_count *leaf);

/** Turn the leaves of the folds that are to be opened into stacks: the common callers, [folded] and
 *  the function. The callers that only some stacks have are given up for that. Adds no frames, so
 *  a namer stays valid. Returns 0 or -ENOMEM. */
int folds_open(struct folds *folds, struct profile *profile, uint32_t counter);

/** The same for every fold that has leaves. */
int folds_open_all(struct profile *profile);
