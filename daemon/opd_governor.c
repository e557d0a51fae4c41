#include "daemon/opd_governor.h"

#include <sys/param.h>

#include "libop/base/clock.h"

/* Short spans catch a rate that is far too high, and leave out the workers, whose jobs come in
 * bursts. Long ones take in everything. */
#define SHORT_SPAN OP_SECOND
#define LONG_SPAN (10 * OP_SECOND)
#define FAR_OVER 3.0
/* A change aims at this part of the limit. */
#define AIM 0.7
/* Several times what a sample with a deep stack costs, with its part of the wake-ups. */
#define COSTLIEST_SAMPLE_NS 20000.0
/* A storm of new processes costs the same at any rate, and is no reason to give up samples. */
#define NEGLIGIBLE 0.1

enum {
	/* More spans than the start's work or the copy of a large file touches. */
	STREAK = 3,
	LONGEST_PATIENCE = OP_HOUR / LONG_SPAN,
};

static void start_over(struct opd_governor *governor, struct opd_effort now)
{
	governor->short_start = governor->long_start = now;
	governor->far_over = governor->over = governor->under = (struct opd_streak){ 0 };
}

void opd_governor_start(struct opd_governor *governor, struct opd_effort now)
{
	governor->patience = STREAK;
	start_over(governor, now);
}

bool opd_governor_is_due(const struct opd_governor *governor, uint64_t time)
{
	return time >= governor->short_start.time + SHORT_SPAN;
}

static struct opd_load end_span(struct opd_effort *start, struct opd_effort now, uint64_t spent,
				uint32_t cpu_count)
{
	double capacity = (double)(now.time - start->time) * MAX(cpu_count, 1);
	double whole = (double)spent / capacity;
	double of_samples = (double)(now.samples - start->samples) * COSTLIEST_SAMPLE_NS / capacity;

	*start = now;
	return (struct opd_load){ whole, MIN(whole, of_samples) };
}

static void extend(struct opd_streak *streak, bool goes_on, struct opd_load load, bool is_closer)
{
	if (!streak->length || is_closer)
		streak->load = load;
	streak->length = goes_on ? streak->length + 1 : 0;
}

static bool can_shed(const struct opd_governor *governor, struct opd_load load, uint32_t factor)
{
	return governor->slowdown * factor * 2 <= governor->most_slowdown &&
	       load.of_samples / factor > NEGLIGIBLE * governor->limit;
}

static void watch_excess(const struct opd_governor *governor, struct opd_streak *streak,
			 struct opd_load load, double threshold)
{
	extend(streak, load.whole > threshold && can_shed(governor, load, 1), load,
	       load.whole < streak->load.whole);
}

static bool has_room(const struct opd_governor *governor, struct opd_load load, uint32_t factor)
{
	return factor <= governor->slowdown &&
	       load.whole + (factor - 1) * load.of_samples < AIM * governor->limit;
}

static void lower_rate(struct opd_governor *governor, struct opd_load load, uint64_t time)
{
	bool was_hasty = governor->raised_at && time < governor->raised_at + OP_HOUR;
	uint32_t factor = 2;

	while (load.whole / factor > AIM * governor->limit && can_shed(governor, load, factor))
		factor *= 2;
	if (governor->raised_at)
		governor->patience =
			was_hasty ? MIN(4 * governor->patience, LONGEST_PATIENCE) : STREAK;
	governor->raised_at = 0;
	governor->slowdown *= factor;
	governor->cause = load.whole;
}

static void raise_rate(struct opd_governor *governor, struct opd_load load, uint64_t time)
{
	uint32_t factor = 2;

	while (has_room(governor, load, 2 * factor))
		factor *= 2;
	governor->raised_at = time;
	governor->slowdown /= factor;
	governor->cause = load.whole;
}

bool opd_governor_judge(struct opd_governor *governor, struct opd_effort now, uint32_t cpu_count)
{
	struct opd_load load = end_span(&governor->short_start, now,
					now.path_time - governor->short_start.path_time, cpu_count);

	watch_excess(governor, &governor->far_over, load, FAR_OVER * governor->limit);
	if (now.time >= governor->long_start.time + LONG_SPAN) {
		load = end_span(&governor->long_start, now,
				now.cpu_time - governor->long_start.cpu_time, cpu_count);
		watch_excess(governor, &governor->over, load, governor->limit);
		extend(&governor->under, has_room(governor, load, 2), load,
		       load.of_samples > governor->under.load.of_samples);
	}
	if (governor->far_over.length >= STREAK)
		lower_rate(governor, governor->far_over.load, now.time);
	else if (governor->over.length >= STREAK)
		lower_rate(governor, governor->over.load, now.time);
	else if (governor->under.length >= governor->patience)
		raise_rate(governor, governor->under.load, now.time);
	else
		return false;
	start_over(governor, now);
	return true;
}
