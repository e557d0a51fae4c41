/* Folding: fewer rows for the same samples. Totals per application, cgroup and image never change.
 *
 *   a rare address   joins its function
 *   a rare stack     ends at its last common caller, and its function goes to the leaves
 *   a minor process  joins the other threads of its name, or just its application
 *   a rare detail    loses its exact values, then its function, and then goes */
#pragma once

#include "libdb/odb_samples.h"

/** What only the code can tell, asked image by image. Either function may be NULL. */
struct odb_outliner {
	/* Turn an exact frame into its whole function, if that is known. */
	void (*widen)(void *context, const struct odb_image *image, struct odb_frame *frame);
	/* Make frames equal that no report tells apart. */
	void (*settle)(void *context, const struct odb_image *image, struct odb_frame *frame);
	void *context;
};

/** About how many rows of each kind may remain, for all counters together. */
struct odb_fold_limits {
	size_t stacks;
	size_t leaves;
	size_t totals;
};

/** What @samples takes, in the same measure. */
size_t odb_fold_rows(const struct odb_samples *samples);

/** Have @outliner settle the frames of generated code, which only leaves @samples fit to be merged.
 */
int odb_fold_settle(struct odb_samples *samples, const struct odb_outliner *outliner);

/** Fold a roll-up in place. After -ENOMEM it is only fit to be freed. */
int odb_fold(struct odb_samples *samples, struct odb_fold_limits limits,
	     const struct odb_outliner *outliner);

/* For the parts of folding. */

/** What ranks a count. Weights may be 0. */
static inline uint64_t odb_worth(const struct odb_count *count)
{
	return count->weight + count->samples;
}

/** Fold the contexts of a counter's stacks and leaves, to suit so many @rows of those. */
int odb_fold_owners(struct odb_samples *samples, struct odb_counter *counter, size_t rows);

/** Fold those of its totals, of which about @rows remain beside those of whole applications. */
int odb_fold_totals(struct odb_samples *samples, struct odb_counter *counter, size_t rows);

/** Fold the compacted @details down to @rows. @functions has, by the number of each of their
 *  innermost frames, that of its function. */
int odb_fold_details(struct odb_samples *samples, odb_counts *details, const uint32_t *functions,
		     size_t rows);
