/* What traced calls took. A counter of calls has each path among its stacks, with the calls as
 * samples and their self time as weight; these rows tell the rest, as a histogram for each path. */
#pragma once

#include "libdb/odb_model.h"
#include "libop/base/array.h"

/** Of some calls, in their event's unit. */
struct odb_call_cost {
	uint64_t calls;
	/* Those of them that were left in another way than by their return. */
	uint64_t unreturned;
	uint64_t total;
	uint64_t self;
	uint64_t branches;
	uint64_t longest;
};

/** The calls of one path whose totals fall in one bucket. */
struct odb_call_row {
	uint32_t context;
	uint32_t node;
	uint32_t bucket;
	struct odb_call_cost cost;
};

/** The same key may occur more than once, until odb_calls_compact(). */
typedef OP_ARRAY(struct odb_call_row) odb_calls;

/** Totals below 32 have a bucket each. From there on a bucket is at most a sixteenth wide. */
static inline uint32_t odb_call_bucket(uint64_t total)
{
	unsigned shift = total < 32 ? 0 : 59 - (unsigned)__builtin_clzll(total);

	return (shift << 4) + (uint32_t)(total >> shift);
}

void odb_call_cost_add(struct odb_call_cost *sum, const struct odb_call_cost *more);

/** Sort by context, node and bucket, and add up equal keys. */
void odb_calls_compact(odb_calls *calls);

/** Keep of the compacted @calls the paths with the most time, whole, in at most @rows rows.
 *  Returns 0 or -ENOMEM. */
int odb_calls_fold(odb_calls *calls, size_t rows);

/** The total that @percent of the calls do not exceed, given the compacted rows of one path. It is
 *  the mean of its bucket. */
uint64_t odb_calls_percentile(const struct odb_call_row *rows, size_t count, unsigned percent);
