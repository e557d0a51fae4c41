#include "utils/profile/quality.h"

#include <inttypes.h>
#include <sys/param.h>

#include "libop/base/clock.h"

/* Below these percentages of an event's samples, a fault does not change a report. */
#define NOTABLE_LOSS 0.01
#define NOTABLE_SKIPS 1.0
#define NOTABLE_UNMAPPED 1.0
#define NOTABLE_TURNS 5.0

#define NOTABLE_OVERSHOOT (10 * OP_SECOND)
/* In percent of the shorter side of a comparison. */
#define NOTABLE_OVERLAP 5.0

static double percent(uint64_t part, uint64_t whole)
{
	return whole ? 100.0 * (double)part / (double)whole : 0;
}

static void warn_about_turns(const struct odb_counter *counter, struct op_warner warner)
{
	const uint64_t *of = counter->stats.of;
	double share = percent(of[ODB_RUNNING_NS], of[ODB_ENABLED_NS]);

	if (!of[ODB_ENABLED_NS] || share > 100 - NOTABLE_TURNS)
		return;
	if (of[ODB_RUNNING_NS])
		op_warn(&warner,
			"%s: it was multiplexed, and had a counter for %.1f%% of the time; "
			"percentages hold, and totals scale by %.2f. Sample fewer events at once",
			counter->event.name, share, 100 / share);
	else
		op_warn(&warner,
			"%s: it never had its turn on a counter; sample fewer events at once",
			counter->event.name);
}

static void warn_about_counter(const struct odb_counter *counter, struct op_warner warner)
{
	const uint64_t *of = counter->stats.of;
	const char *event = counter->event.name;
	uint64_t wanted = of[ODB_RECEIVED] - of[ODB_FILTERED];
	double skipped =
		percent(of[ODB_SKIPPED_BY_KERNEL], of[ODB_RECEIVED] + of[ODB_SKIPPED_BY_KERNEL]);
	double unmapped = percent(of[ODB_UNMAPPED_SAMPLES], of[ODB_STORED]);

	for (enum odb_stat loss = ODB_FIRST_LOSS; loss < ODB_FIRST_NOTE; loss++)
		if (percent(of[loss], wanted) > NOTABLE_LOSS)
			op_warn(&warner, "%s: %" PRIu64 " samples (%.2f%%) were lost: %s", event,
				of[loss], percent(of[loss], wanted), odb_loss_advice(loss));
	if (of[ODB_THROTTLED_NS])
		op_warn(&warner, "%s: %.3f s of CPU time went unsampled: " ODB_THROTTLE_ADVICE,
			event, (double)of[ODB_THROTTLED_NS] / 1e9);
	else if (of[ODB_THROTTLES])
		op_warn(&warner, "%s: " ODB_THROTTLE_ADVICE, event);
	warn_about_turns(counter, warner);
	if (of[ODB_SLOWED_SAMPLES])
		op_warn(&warner,
			"%s: %" PRIu64 " samples were taken at a lower rate, to stay within "
			"--max-cpu; percentages and cores allow for that, counts of samples do not",
			event, of[ODB_SLOWED_SAMPLES]);
	if (of[ODB_FOLDED_SAMPLES])
		op_warn(&warner,
			"%s: %" PRIu64 " samples (%.1f%%) have [folded] in place of their callers "
			"or function, to stay within --max-memory; totals are "
			"exact. Raise that limit or sample less often",
			event, of[ODB_FOLDED_SAMPLES],
			percent(of[ODB_FOLDED_SAMPLES], of[ODB_STORED]));
	if (of[ODB_SAMPLES_SHORT_OF_DETAILS])
		op_warn(&warner,
			"%s: %" PRIu64
			" samples (%.1f%%) lack some of their --sample data, to stay "
			"within --max-memory. Raise that limit or sample less often",
			event, of[ODB_SAMPLES_SHORT_OF_DETAILS],
			percent(of[ODB_SAMPLES_SHORT_OF_DETAILS], of[ODB_STORED]));
	if (skipped > NOTABLE_SKIPS)
		op_warn(&warner,
			"%s: the kernel skipped %.1f%% of the samples that were due; sample less "
			"often",
			event, skipped);
	if (of[ODB_SIDE_RECORDS_LOST])
		op_warn(&warner,
			"%" PRIu64 " records of processes and mappings were lost, so some samples "
			"may be [unknown] or under the wrong application; raise --ring-size",
			of[ODB_SIDE_RECORDS_LOST]);
	else if (unmapped > NOTABLE_UNMAPPED)
		op_warn(&warner,
			"%s: %.1f%% of the recorded samples are [unknown]: their code was moved "
			"with mremap, or its process was hidden from the recorder",
			event, unmapped);
}

static void warn_about_overshoot(const struct profile *profile, struct op_warner warner)
{
	struct when_range asked = profile->query.range;
	struct when_range covered = coverage_extent(&profile->covered);

	if (covered.since + NOTABLE_OVERSHOOT < asked.since ||
	    covered.until - MIN(covered.until, NOTABLE_OVERSHOOT) > asked.until)
		op_warn(&warner,
			"the report covers more than was asked for, since functions and stacks of "
			"that age are kept in steps of %s; --by=app, unit, pid and the like are "
			"kept in steps of ten seconds",
			when_length(profile->longest_rollup + OP_SECOND / 2).text);
}

void profile_warn_about_quality(const struct profile *profile, struct op_warner warner)
{
	OP_FOR_EACH (counter, &profile->sum.counters)
		warn_about_counter(counter, warner);
	if (profile->is_partial)
		op_warn(&warner, PROFILE_PARTIAL);
	wholeness_explain(profile, warner);
	if (profile->longest_rollup && profile_is_timed(profile))
		warn_about_overshoot(profile, warner);
	if (profile->folded_away)
		op_warn(&warner,
			"%" PRIu64 " samples in roll-ups are of minor processes and threads, which "
			"tgid:, tid:, comm: and cpu: cannot find any more; app: and cgroup: can",
			profile->folded_away);
}

static uint64_t length_of(struct when_range range)
{
	return range.until - MIN(range.until, range.since);
}

static uint64_t overlap_of(struct when_range a, struct when_range b)
{
	return length_of((struct when_range){ MAX(a.since, b.since), MIN(a.until, b.until) });
}

void profile_warn_about_overlap(const struct profile *old, const struct profile *new,
				struct op_warner warner)
{
	if (!profile_is_timed(old) || !profile_is_timed(new))
		return;

	struct when_range a = coverage_extent(&old->covered);
	struct when_range b = coverage_extent(&new->covered);
	uint64_t both = overlap_of(a, b);
	uint64_t wanted = overlap_of(old->query.range, new->query.range);
	double shared = percent(both, MIN(length_of(a), length_of(b)));

	if (shared > NOTABLE_OVERLAP && wanted < both / 2)
		op_warn(&warner,
			"%.0f%% of the shorter side's time is on both sides, since a slice or a "
			"roll-up cannot be divided; changes look smaller than they were. Choose "
			"times that are further apart",
			shared);
}
