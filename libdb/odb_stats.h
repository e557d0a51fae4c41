/* What became of a counter's samples: received = stored + filtered + every loss. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "libop/base/buffer.h"

/** The numbers are stored in files; see docs/format.md. */
enum odb_stat {
	ODB_RECEIVED = 0,
	ODB_STORED = 1,
	ODB_FILTERED = 2,

	ODB_FIRST_LOSS = 3,
	ODB_LOST_RING_FULL = ODB_FIRST_LOSS,
	ODB_LOST_IN_HARDWARE = 4,
	ODB_LOST_MALFORMED = 5,
	ODB_LOST_NO_TABLE = 6,
	ODB_LOST_BROKEN_TABLE = 7,
	/* Only in OProfile's sessions. */
	ODB_LOST_BY_OPROFILE = 15,

	/* From here on: things worth knowing that are outside the sum. */
	ODB_FIRST_NOTE = 16,
	ODB_THROTTLES = ODB_FIRST_NOTE,
	ODB_LATE_RECORDS = 17,
	ODB_UNMAPPED_SAMPLES = 18,
	ODB_CUT_STACKS = 19,
	ODB_SIDE_RECORDS_LOST = 20,
	ODB_SKIPPED_BY_KERNEL = 21,
	ODB_SLOWED_SAMPLES = 22,
	ODB_FOLDED_SAMPLES = 23,
	ODB_THROTTLED_NS = 24,
	/* Of a hardware event, over all CPUs: how long it wanted a counter, and had one. */
	ODB_ENABLED_NS = 25,
	ODB_RUNNING_NS = 26,
	ODB_SAMPLES_SHORT_OF_DETAILS = 27,
	ODB_RETURNS_WITHOUT_CALL = 30,
	ODB_TRACE_GAPS = 31,

	ODB_STAT_COUNT = 32,
};

#define ODB_THROTTLE_ADVICE                                                                        \
	"the kernel throttled sampling, so samples are missing; sample less often or raise the "   \
	"sysctl kernel.perf_event_max_sample_rate"

struct odb_stats {
	uint64_t of[ODB_STAT_COUNT];
};

/** The name in JSON and logs; NULL for a number that this version does not use. */
const char *odb_stat_name(enum odb_stat stat);

/** For a loss: what happened and what would fix it. */
const char *odb_loss_advice(enum odb_stat stat);

void odb_stats_add(struct odb_stats *sum, const struct odb_stats *more);
uint64_t odb_stats_lost(const struct odb_stats *stats);

/** Make them those of @stored of the stored samples, with their share of what befell those. The
 *  rest, losses above all, belongs to no sample in particular, and stays whole. */
void odb_stats_narrow(struct odb_stats *stats, uint64_t stored);

/** Append "N received, N stored, N filtered, N lost" and whatever else is not zero. */
void odb_stats_describe(const struct odb_stats *stats, struct op_buffer *out);
