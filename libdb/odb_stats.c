#include "libdb/odb_stats.h"

#include <inttypes.h>

#include "libop/base/cleanup.h"

static const struct {
	const char *name;
	const char *advice;
} known[ODB_STAT_COUNT] = {
	[ODB_RECEIVED] = { "received", NULL },
	[ODB_STORED] = { "stored", NULL },
	[ODB_FILTERED] = { "filtered", NULL },
	[ODB_LOST_RING_FULL] = { "ring_full", "the kernel's ring was full; raise --ring-size or "
					      "sample less often" },
	[ODB_LOST_IN_HARDWARE] = { "in_hardware", "the CPU's counter dropped them" },
	[ODB_LOST_MALFORMED] = { "malformed", "their records could not be decoded" },
	[ODB_LOST_NO_TABLE] = { "no_table", "no sample file could be made; check the disk" },
	[ODB_LOST_BROKEN_TABLE] = { "broken_table", "their sample file was removed, cut short or "
						    "out of room; check the disk" },
	[ODB_LOST_BY_OPROFILE] = { "by_oprofile", "OProfile could not tell their image or their "
						  "application; see the session's stats/" },
	[ODB_THROTTLES] = { "throttles", NULL },
	[ODB_LATE_RECORDS] = { "late_records", NULL },
	[ODB_UNMAPPED_SAMPLES] = { "unmapped_samples", NULL },
	[ODB_CUT_STACKS] = { "cut_stacks", NULL },
	[ODB_SIDE_RECORDS_LOST] = { "side_records_lost", NULL },
	[ODB_SKIPPED_BY_KERNEL] = { "skipped_by_kernel", NULL },
	[ODB_SLOWED_SAMPLES] = { "slowed_samples", NULL },
	[ODB_FOLDED_SAMPLES] = { "folded_samples", NULL },
	[ODB_THROTTLED_NS] = { "throttled_ns", NULL },
	[ODB_ENABLED_NS] = { "enabled_ns", NULL },
	[ODB_RUNNING_NS] = { "running_ns", NULL },
	[ODB_SAMPLES_SHORT_OF_DETAILS] = { "samples_short_of_details", NULL },
	[ODB_RETURNS_WITHOUT_CALL] = { "returns_without_call", NULL },
	[ODB_TRACE_GAPS] = { "trace_gaps", NULL },
};

const char *odb_stat_name(enum odb_stat stat)
{
	return known[stat].name;
}

const char *odb_loss_advice(enum odb_stat stat)
{
	return known[stat].advice ? known[stat].advice : "a newer Opsight can say why";
}

void odb_stats_add(struct odb_stats *sum, const struct odb_stats *more)
{
	for (size_t i = 0; i < ODB_STAT_COUNT; i++)
		sum->of[i] += more->of[i];
}

void odb_stats_narrow(struct odb_stats *stats, uint64_t stored)
{
	static const enum odb_stat of_stored[] = { ODB_UNMAPPED_SAMPLES, ODB_CUT_STACKS,
						   ODB_SLOWED_SAMPLES, ODB_FOLDED_SAMPLES };
	uint64_t whole = stats->of[ODB_STORED];

	stats->of[ODB_STORED] = stored;
	for (size_t i = 0; stored < whole && i < OP_COUNT_OF(of_stored); i++)
		stats->of[of_stored[i]] =
			(uint64_t)((long double)stats->of[of_stored[i]] * stored / whole);
}

uint64_t odb_stats_lost(const struct odb_stats *stats)
{
	uint64_t lost = 0;

	for (size_t i = ODB_FIRST_LOSS; i < ODB_FIRST_NOTE; i++)
		lost += stats->of[i];
	return lost;
}

void odb_stats_describe(const struct odb_stats *stats, struct op_buffer *out)
{
	op_buffer_printf(out,
			 "%" PRIu64 " received, %" PRIu64 " stored, %" PRIu64 " filtered, %" PRIu64
			 " lost",
			 stats->of[ODB_RECEIVED], stats->of[ODB_STORED], stats->of[ODB_FILTERED],
			 odb_stats_lost(stats));
	for (enum odb_stat stat = ODB_FIRST_LOSS; stat < ODB_STAT_COUNT; stat++)
		if (stats->of[stat] && odb_stat_name(stat))
			op_buffer_printf(out, "; %s %" PRIu64, odb_stat_name(stat),
					 stats->of[stat]);
}
