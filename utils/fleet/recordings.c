/* What the chosen hosts recorded in the chosen time: events, losses, and when. */
#include <inttypes.h>
#include <sys/param.h>

#include "libop/base/cleanup.h"
#include "libop/base/text.h"
#include "utils/fleet/inquiry.h"

#define WHOLE_FILES "kind != 'moment'"
#define OF_FIRST_EVENT " AND bitAnd(event, 255) = 0"

/* A gap in a fleet's recording is seen if it is longer than the whole time over this. */
enum { BUCKETS = 1 << 14, MOST_SETUPS = 4096 };

struct finder {
	struct inquiry *inquiry;
	struct fleet_slice row;
	/* The results of aggregates. */
	uint64_t length;
	uint64_t count;
	uint64_t step;
	uint64_t bucket;

	uint64_t missed;
	uint64_t doubled;
	char doubler[128];
};

#define FIELD(name, type) COLUMN_AS(#name, struct finder, row.name, type)
#define KEY(sql, member) COLUMN_AS(sql, struct finder, member, COLUMN_NUMBER)
#define TOTAL(sql, member) AGGREGATE(sql, struct finder, member, COLUMN_NUMBER)
#define TIMES TOTAL("min(start_ns)", row.key.start_ns), TOTAL("max(end_ns)", row.key.end_ns)

static int select_slices(struct finder *finder, const char *kinds, const char *more,
			 const struct column *columns, int (*take)(void *context),
			 struct op_error *error)
{
	struct row_reader reader = { columns, finder, take, finder, MOST_ROWS };

	return inquiry_select(finder->inquiry, SLICES, kinds, more, &reader, error);
}

static bool has_sound_times(const struct fleet_key *key)
{
	return key->start_ns <= key->end_ns && key->end_ns <= INT64_MAX;
}

static struct setup *setup_of(struct inquiry *inquiry, uint64_t event)
{
	struct setup fresh = { .event = event & ~FLEET_COUNTER_MASK };

	OP_FOR_EACH (setup, &inquiry->setups)
		if (setup->event == fresh.event)
			return setup;
	return op_array_push(&inquiry->setups, fresh)
		       ? &inquiry->setups.items[inquiry->setups.count - 1]
		       : NULL;
}

static int take_event(void *context)
{
	struct finder *finder = context;
	const struct fleet_slice *row = &finder->row;
	struct profile *profile = finder->inquiry->profile;
	size_t number = row->key.event & FLEET_COUNTER_MASK;

	if (number >= ODB_MAX_COUNTERS || finder->inquiry->setups.count > MOST_SETUPS)
		return -EBADMSG;

	struct setup *setup = setup_of(finder->inquiry, row->key.event);

	if (!setup)
		return -ENOMEM;

	struct odb_counter *counter = &setup->counters[number];
	struct op_cursor statistics = row->statistics;

	counter->event = (struct odb_event){ "",
					     row->period,
					     row->frequency,
					     row->unit_mask,
					     (uint32_t)row->event_flags,
					     (uint32_t)row->depth };
	op_text_fill(counter->event.name, sizeof(counter->event.name), row->event_name);
	for (size_t i = 0; i < ODB_STAT_COUNT; i++)
		counter->stats.of[i] += op_cursor_u64(&statistics);
	setup->count = MAX(setup->count, number + 1);
	setup->since = row->key.start_ns;
	finder->missed += row->missed;
	profile->samples_seen += counter->stats.of[ODB_STORED];
	profile->separate_seen |= (unsigned)row->separate & OP_SEPARATE_ALL;
	profile->labels_seen |= PROFILE_HOST | (row->has_cgroups ? PROFILE_CGROUP : 0U);
	if (!profile_takes_totals(profile))
		profile->longest_rollup = MAX(profile->longest_rollup, finder->length);
	return 0;
}

static int by_age(const void *left, const void *right)
{
	const struct setup *a = left;
	const struct setup *b = right;

	return a->since != b->since ? OP_COMPARE(a->since, b->since)
				    : OP_COMPARE(a->event, b->event);
}

static int find_setups(struct finder *finder, struct op_error *error)
{
	static const struct column columns[] = {
		KEY("event", row.key.event),
		FIELD(event_name, COLUMN_TEXT),
		FIELD(period, COLUMN_NUMBER),
		FIELD(frequency, COLUMN_NUMBER),
		FIELD(unit_mask, COLUMN_NUMBER),
		FIELD(event_flags, COLUMN_NUMBER),
		FIELD(depth, COLUMN_NUMBER),
		AGGREGATE("sumForEach(statistics)", struct finder, row.statistics, COLUMN_NUMBERS),
		TOTAL("min(start_ns)", row.key.start_ns),
		TOTAL("maxIf(end_ns - start_ns, kind = 'rollup')", length),
		TOTAL("sum(missed)", row.missed),
		TOTAL("groupBitOr(separate)", row.separate),
		TOTAL("max(has_cgroups)", row.has_cgroups),
		{ 0 },
	};
	int err = select_slices(finder, WHOLE_FILES, "", columns, take_event, error);

	op_array_sort(&finder->inquiry->setups, by_age);
	return err;
}

static int take_machine(void *context)
{
	struct finder *finder = context;
	struct odb_info *machine = &finder->inquiry->machine;
	const struct fleet_slice *row = &finder->row;

	*machine = (struct odb_info){ .wall_start = row->key.start_ns,
				      .wall_end = row->key.end_ns,
				      .cpu_count = (uint32_t)row->cpu_count,
				      .cpu_khz = (uint32_t)row->cpu_khz };
	op_text_fill(machine->cpu_model, sizeof(machine->cpu_model), row->cpu_model);
	return has_sound_times(&row->key) ? 0 : -EBADMSG;
}

static int plan_steps(struct finder *finder, struct op_error *error)
{
	static const struct column columns[] = {
		TIMES,
		TOTAL("max(end_ns - start_ns)", length),
		TOTAL("max(cpu_count)", row.cpu_count),
		TOTAL("max(cpu_khz)", row.cpu_khz),
		AGGREGATE("if(min(cpu_model) = max(cpu_model), min(cpu_model), 'several models')",
			  struct finder, row.cpu_model, COLUMN_TEXT),
		{ 0 },
	};
	struct inquiry *inquiry = finder->inquiry;
	struct profile *profile = inquiry->profile;
	struct steps *steps = &profile->steps;
	int err = select_slices(finder, inquiry_kinds(inquiry), OF_FIRST_EVENT, columns,
				take_machine, error);
	struct when_range extent = { inquiry->machine.wall_start, inquiry->machine.wall_end };

	if (err)
		return err;
	if (profile->query.most_steps &&
	    steps_plan(steps, extent, MIN(finder->length, extent.until - extent.since),
		       profile->query.most_steps))
		return op_fail_memory(error);
	inquiry->steps = MAX(steps->recorded.count, 1);
	/* As steps_find(). */
	if (steps->length)
		op_buffer_printf(
			&inquiry->step,
			"least(intDiv(greatest(toInt64(intDiv(start_ns, 2) + intDiv(end_ns, "
			"2)) - toInt64(%" PRIu64 "), 0), toInt64(%" PRIu64 ")), %zu)",
			steps->start, steps->length, inquiry->steps - 1);
	else
		op_buffer_printf(&inquiry->step, "bitAnd(event, 0)");
	inquiry->parts =
		calloc(inquiry->setups.count * inquiry->steps, sizeof(struct odb_samples *));
	inquiry->covered_in = calloc(inquiry->steps, sizeof(*inquiry->covered_in));
	inquiry->covered_by =
		calloc(inquiry->setups.count * inquiry->steps, sizeof(*inquiry->covered_by));
	return inquiry->parts && inquiry->covered_in && inquiry->covered_by ? 0
									    : op_fail_memory(error);
}

/* The first part of a setup takes all its statistics. */
static int make_part(struct inquiry *inquiry, struct odb_samples **place, uint64_t step)
{
	const struct steps *steps = &inquiry->profile->steps;
	struct setup *setup =
		&inquiry->setups.items[(size_t)(place - inquiry->parts) / inquiry->steps];
	struct odb_samples *part = *place = calloc(1, sizeof(*part));

	if (!part)
		return -ENOMEM;
	part->info.wall_start = part->info.wall_end =
		steps->start + step * steps->length + steps->length / 2;
	for (size_t i = 0; i < setup->count; i++) {
		if (!op_array_push(&part->counters, setup->counters[i]))
			return -ENOMEM;
		setup->counters[i].stats = (struct odb_stats){ 0 };
	}
	return 0;
}

static int take_time(void *context)
{
	struct finder *finder = context;
	struct inquiry *inquiry = finder->inquiry;
	const struct fleet_key *key = &finder->row.key;
	struct when_range range = { key->start_ns, key->end_ns };
	struct odb_samples **part = inquiry_part(inquiry, key->event, finder->step);

	if (!has_sound_times(key))
		return -EBADMSG;
	if (!part)
		return 0;
	if ((!*part && make_part(inquiry, part, finder->step)) ||
	    coverage_add(&inquiry->covered, range) ||
	    coverage_add(&inquiry->covered_in[finder->step], range))
		return -ENOMEM;
	return coverage_add(&inquiry->covered_by[part - inquiry->parts], range);
}

static int find_times(struct finder *finder, struct op_error *error)
{
	struct inquiry *inquiry = finder->inquiry;
	uint64_t extent = inquiry->machine.wall_end - inquiry->machine.wall_start;
	char bucket[64];
	const struct column columns[] = {
		KEY("event", row.key.event),
		KEY(op_buffer_text(&inquiry->step), step),
		KEY(bucket, bucket),
		TIMES,
		{ 0 },
	};

	snprintf(bucket, sizeof(bucket), "intDiv(start_ns, %" PRIu64 ")", extent / BUCKETS + 1);
	return select_slices(finder, inquiry_kinds(inquiry), OF_FIRST_EVENT, columns, take_time,
			     error);
}

/* The slices of one store and boot share neither their numbers nor their time. */
static int take_recording(void *context)
{
	struct finder *finder = context;
	const struct fleet_slice *row = &finder->row;

	if (finder->count > row->last_sequence - row->first_sequence + 1 &&
	    finder->length > row->key.end_ns - row->key.start_ns && !finder->doubled++)
		op_text_fill(finder->doubler, sizeof(finder->doubler), row->key.host);
	return 0;
}

static int warn_of_faults(struct finder *finder, struct op_error *error)
{
	static const struct column columns[] = {
		FIELD(recording, COLUMN_NUMBER),
		AGGREGATE("min(host)", struct finder, row.key.host, COLUMN_TEXT),
		TIMES,
		TOTAL("sum(end_ns - start_ns)", length),
		TOTAL("min(first_sequence)", row.first_sequence),
		TOTAL("max(last_sequence)", row.last_sequence),
		TOTAL("sum(last_sequence - first_sequence + 1)", count),
		{ 0 },
	};
	const struct op_warner *warner = &finder->inquiry->warner;
	int err =
		select_slices(finder, WHOLE_FILES, OF_FIRST_EVENT, columns, take_recording, error);

	if (finder->missed)
		op_warn(warner,
			"%" PRIu64 " slices from this time or just before were lost on their "
			"hosts before they could be sent; opship's log there says why",
			finder->missed);
	if (finder->doubled)
		op_warn(warner,
			"some samples may count twice: %s%s sent the same slices as another host "
			"or in two forms, as after cloning a machine or deleting a cursor",
			finder->doubler, finder->doubled > 1 ? ", among others," : "");
	return err;
}

static int explain_nothing(const struct profile *profile, struct op_error *error)
{
	return op_fail(error, -ENODATA, "the fleet has no samples%s%s",
		       spec_has(profile->query.spec, SPEC_HOST) ? " of those hosts" : "",
		       profile_is_timed(profile) ? " from that time" : "");
}

int recordings_find(struct inquiry *inquiry, struct op_error *error)
{
	struct finder finder = { .inquiry = inquiry };
	int err = find_setups(&finder, error);

	if (!err && inquiry->setups.count && !(err = plan_steps(&finder, error)))
		err = find_times(&finder, error);
	if (err)
		return err;
	return inquiry->covered.count ? warn_of_faults(&finder, error)
				      : explain_nothing(inquiry->profile, error);
}
