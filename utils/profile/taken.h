/* Which slices a profile has had. A session may be named twice, by another path or as a copy, and
 * the copy may have been rolled up differently. */
#pragma once

#include "libdb/odb_model.h"
#include "libop/base/array.h"

/** Slices of one store that follow each other. */
struct taken_run {
	struct op_id store;
	uint64_t first_sequence;
	uint64_t last_sequence;
	uint64_t start;
	uint64_t end;
};

/** All zeros is none. */
typedef OP_ARRAY(struct taken_run) taken;

enum taken_verdict { TAKEN_NOW, TAKEN_BEFORE, TAKEN_IN_PART };

/** Add the slice of @info unless any of it is there. Returns a verdict or -ENOMEM. */
int taken_add(taken *runs, const struct odb_info *info);
