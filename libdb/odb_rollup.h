/* Making a roll-up: one file for slices that follow each other without a gap. It has their stacks
 * added up, and folded if need be, and each context's total for each moment of about ten seconds.
 */
#pragma once

#include "libdb/odb_fold.h"
#include "libdb/odb_listing.h"

/** Set the first four members and zero the rest. */
struct odb_rollup {
	/* That of its tier. */
	uint64_t length;
	/* What so long a roll-up should take. The totals of applications can take it beyond. */
	size_t size;
	/* Keep only the innermost frames. */
	bool is_flat;
	const struct odb_outliner *outliner;
	struct odb_samples sum;
	size_t rows_after_folding;
};

void odb_rollup_free(struct odb_rollup *rollup);

/** Whether @slice continues what has been added, on the same machine and with the same events. */
bool odb_rollup_takes(const struct odb_rollup *rollup, const struct odb_samples *slice);

/** Add a slice or a roll-up, which is then only fit to be freed; after -ENOMEM, so is @rollup.
 *  Memory follows the size to be reached, not what has been added. */
int odb_rollup_add(struct odb_rollup *rollup, struct odb_samples *slice);

/** Write what has been added into the empty @file, and say what to call it. Returns 0 or -ENOMEM.
 */
int odb_rollup_finish(struct odb_rollup *rollup, struct op_buffer *file, struct odb_entry *entry);
