/* A call tree of the first event, as the rows that reach a threshold. */
#pragma once

#include "utils/profile/paths.h"
#include "utils/profile/report.h"

/** What a row leaves out of the level below it. */
struct tree_hidden {
	size_t rows;
	/* The sum of their totals, or among callers of their own samples. */
	struct amount amount;
};

/** In a tree of callers, self and total are those of the function at the top, as far as it was
 *  called in this way. A sample counts once in a row, however often its stack has that way. */
struct tree_row {
	/* An earlier row, or ODB_NONE. */
	uint32_t parent;
	uint32_t depth;
	/* It has one of these. */
	const struct group *group;
	const struct path_function *function;
	struct amount self;
	struct amount total;
	/* The function is part of a cycle here that was repeated, and is shown once. */
	bool is_recursive;
	/* The number of rows directly below it. */
	uint32_t children;
	struct tree_hidden hidden;
};

/** All zeros is empty. */
struct tree {
	struct paths paths;
	/* Each is followed by those below it, the largest first. */
	OP_ARRAY(struct tree_row) rows;
	/* At the top, and everywhere. */
	struct tree_hidden hidden_roots;
	struct tree_hidden hidden;
};

/** Fill the empty @tree, which the caller frees whatever the result. Returns 0 or -ENOMEM. */
int tree_build(struct tree *tree, const struct profile *profile, struct namer *namer,
	       const struct report_options *options);

void tree_free(struct tree *tree);
