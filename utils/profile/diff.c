#include "utils/profile/diff.h"

#include <inttypes.h>
#include <math.h>
#include <sys/param.h>

#include "libop/base/cleanup.h"
#include "libop/base/clock.h"
#include "libop/base/text.h"

#define DEVIATIONS 3.0

struct matcher {
	struct diff *diff;
	bool by_whole_paths;
	struct op_pool texts;
	/* Numbered like the rows. */
	OP_SET(const char *) keys;
	struct op_buffer key;
};

static void matcher_free(struct matcher *matcher)
{
	op_pool_free(&matcher->texts);
	op_set_free(&matcher->keys);
	op_buffer_free(&matcher->key);
}

void diff_free(struct diff *diff)
{
	for (size_t side = 0; side < DIFF_SIDES; side++)
		report_free(&diff->reports[side]);
	OP_FOR_EACH (row, &diff->rows)
		free(row->cells);
	op_array_free(&diff->rows);
	op_array_free(&diff->columns);
}

static void add_name(struct matcher *matcher, const char *name, bool is_file)
{
	if (!name)
		return;
	if (is_file && !matcher->by_whole_paths)
		name = op_base_name(name);

	/* Generated code is another process's each time. */
	const char *process = is_file && name[0] != '/' ? strstr(name, " (tgid:") : NULL;
	int length = process ? (int)(process - name) : (int)strlen(name);

	op_buffer_printf(&matcher->key, "%d:%.*s", length, length, name);
}

static const char *key_of(struct matcher *matcher, const struct report *report,
			  const struct report_row *row)
{
	const struct group_keys *keys = &report->groups.keys;

	matcher->key.size = 0;
	for (size_t i = 0; row->group && i < keys->count; i++) {
		add_name(matcher, row->group->values[i].text, keys->items[i]->kind != GROUP_NAME);
		op_buffer_printf(&matcher->key, "#%" PRIu64 " ", row->group->values[i].number);
	}
	add_name(matcher, row->application, true);
	add_name(matcher, row->image, true);
	/* An image without symbols stands in for them. */
	add_name(matcher, row->symbol, row->symbol == row->image);
	return matcher->key.failed ? NULL
				   : op_pool_intern(&matcher->texts, op_buffer_text(&matcher->key));
}

/* NULL if memory is short. */
static struct diff_row *find_row(struct matcher *matcher, enum diff_side side,
				 struct report_row *row)
{
	struct diff *diff = matcher->diff;
	const char *key = key_of(matcher, &diff->reports[side], row);
	uint32_t number;

	if (!key || op_set_intern(&matcher->keys, &key, &number) ||
	    (number == diff->rows.count &&
	     !op_array_push(&diff->rows, (struct diff_row){ .row = row })))
		return NULL;

	struct diff_row *found = &diff->rows.items[number];

	if (!found->cells)
		found->cells = calloc(diff->columns.count, sizeof(*found->cells));
	found->is_on[side] = true;
	return found->cells ? found : NULL;
}

static int add_side(struct matcher *matcher, enum diff_side side)
{
	struct diff *diff = matcher->diff;
	const struct report *report = &diff->reports[side];

	for (size_t i = 0; i < report->row_count; i++) {
		struct diff_row *row = NULL;

		for (size_t column = 0; column < diff->columns.count; column++) {
			struct report_cell cell = report_cell(
				&report->rows[i], diff->columns.items[column].sides[side]);

			if (!cell.samples)
				continue;
			if (!row && !(row = find_row(matcher, side, &report->rows[i])))
				return -ENOMEM;
			amount_add(&row->cells[column].sides[side], cell_amount(&cell));
		}
	}
	return 0;
}

static const struct profile_event *totals_of(const struct diff *diff, enum diff_side side)
{
	return &diff->reports[side].profile->events.items[diff->counters[side]];
}

static double rate_of(const struct diff *diff, enum diff_side side, uint64_t weight)
{
	return profile_rate(diff->reports[side].profile, diff->counters[side], weight,
			    totals_of(diff, side)->duration);
}

struct report_cell diff_side_cell(const struct diff *diff, const struct diff_row *row,
				  uint32_t column, enum diff_side side)
{
	struct amount amount = row->cells[column].sides[side];
	struct report_cell cell = { .column = diff->columns.items[column].sides[side],
				    .samples = amount.samples,
				    .weight = amount.weight };

	if (cell.column != ODB_NONE)
		cell_set_whole(&cell, diff->reports[side].totals[cell.column].weight);
	return cell;
}

double diff_rate(const struct diff *diff, const struct diff_row *row, enum diff_side side)
{
	return rate_of(diff, side, row->cells->sides[side].weight);
}

static double value_of(const struct diff *diff, const struct diff_row *row, uint32_t column,
		       enum diff_side side)
{
	struct report_cell cell = diff_side_cell(diff, row, column, side);

	return row->row->group ? diff_rate(diff, row, side) : cell_fraction(&cell);
}

double diff_change(const struct diff *diff, const struct diff_row *row, uint32_t column)
{
	double old = value_of(diff, row, column, DIFF_OLD);

	if (old > 0)
		return (value_of(diff, row, column, DIFF_NEW) - old) / old * 100;
	return row->cells[column].sides[DIFF_NEW].samples ? INFINITY : 0;
}

/* Waits shorter than this were sampled, and the others measured. None weighs less, so the mean is a
 * bound for when the recorder has lengthened it, which it does only if samples come fast. */
static double wait_period(const struct diff *diff, enum diff_side side)
{
	const struct odb_counter *counter =
		&diff->reports[side].profile->sum.counters.items[diff->counters[side]];
	const struct profile_event *totals = totals_of(diff, side);
	double mean = (double)totals->weight / (double)MAX(totals->samples, 1);

	if (!counter->event.frequency || counter->stats.of[ODB_SLOWED_SAMPLES])
		return mean;

	double asked = (double)OP_SECOND / (double)counter->event.frequency;
	double busy = asked * (double)counter->stats.of[ODB_RECEIVED];

	return busy < (double)totals->duration / 4 ? MIN(asked, mean) : mean;
}

/* Samples are counted like Poisson events. A count of none may well have been one. */
static double variance_of(const struct diff *diff, const struct diff_row *row, enum diff_side side)
{
	const struct profile_event *totals = totals_of(diff, side);
	const struct amount *cell = &row->cells->sides[side];
	struct amount known =
		cell->samples ? *cell : (struct amount){ totals->samples, totals->weight };
	double weight = (double)known.weight / (double)MAX(known.samples, 1);

	if (profile_is_wait(diff->reports[side].profile, diff->counters[side]))
		weight = MIN(weight, wait_period(diff, side));

	double per_sample = rate_of(diff, side, 1) * weight;

	return (double)MAX(cell->samples, 1) * per_sample * per_sample;
}

bool diff_is_noise(const struct diff *diff, const struct diff_row *row)
{
	double change = diff_rate(diff, row, DIFF_NEW) - diff_rate(diff, row, DIFF_OLD);

	return change * change <=
	       DEVIATIONS * DEVIATIONS *
		       (variance_of(diff, row, DIFF_OLD) + variance_of(diff, row, DIFF_NEW));
}

static int by_order(const void *left, const void *right, void *context)
{
	const struct report_options *options = context;
	const struct row_order *order = &options->order;
	const struct diff_row *a = left;
	const struct diff_row *b = right;

	if (a->shift != b->shift && (!order->count || order->keys[0] == SORT_SAMPLE))
		return order->is_reversed ? OP_COMPARE(a->shift, b->shift)
					  : OP_COMPARE(b->shift, a->shift);
	return row_compare(a->row, b->row, options);
}

/* What has gone stands where its old samples would if they were new. */
static uint64_t size_of(const struct diff *diff, const struct diff_row *row)
{
	const struct report *new = &diff->reports[DIFF_NEW];
	uint32_t column = diff->columns.items->sides[DIFF_NEW];
	struct amount old = row->cells->sides[DIFF_OLD];

	if (row->is_on[DIFF_NEW])
		return row->cells->sides[DIFF_NEW].weight;
	if (report_is_wait(new, column) || !new->totals[column].samples)
		return old.weight;
	return old.samples * (new->totals[column].weight / new->totals[column].samples);
}

static void arrange(struct diff *diff, const struct report_options *options)
{
	size_t kept = 0;

	OP_FOR_EACH (row, &diff->rows) {
		bool is_shown = false;

		row->row->rank = (struct report_rank){ .first = size_of(diff, row) };
		if (row->row->group)
			row->shift = fabs(diff_rate(diff, row, DIFF_NEW) -
					  diff_rate(diff, row, DIFF_OLD));
		for (uint32_t column = 0; column < diff->columns.count; column++)
			is_shown |= fabs(diff_change(diff, row, column)) >= options->threshold;
		if (is_shown)
			diff->rows.items[kept++] = *row;
		else
			free(row->cells);
	}
	diff->rows.count = kept;
	if (kept)
		qsort_r(diff->rows.items, kept, sizeof(*diff->rows.items), by_order,
			(void *)options);
}

/* The old profile's counter for one of the new one's, or ODB_NONE. Events that occur twice, as with
 * two unit masks, are paired in their order. */
static uint32_t old_counter(const struct diff_input inputs[DIFF_SIDES], uint32_t counter)
{
	const struct odb_samples *old = &inputs[DIFF_OLD].profile->sum;
	const struct odb_counter *new = inputs[DIFF_NEW].profile->sum.counters.items;
	const char *name = new[counter].event.name;
	size_t earlier = 0;

	for (uint32_t i = 0; i < counter; i++)
		earlier += !strcmp(new[i].event.name, name);
	for (uint32_t i = 0; i < old->counters.count; i++)
		if (!strcmp(old->counters.items[i].event.name, name) && !earlier--)
			return i;
	return ODB_NONE;
}

/* The columns of one counter. */
struct column_run {
	uint32_t first;
	uint32_t count;
	bool by_task;
	bool by_cpu;
};

static struct column_run run_of(const struct report *report, uint32_t counter)
{
	const struct report_column *columns = report->columns.items;
	struct column_run run = { .first = ODB_NONE };

	for (uint32_t i = 0; i < report->columns.count; i++) {
		if (columns[i].counter != counter)
			continue;
		if (!run.count++)
			run.first = i;
		run.by_task |= columns[i].tgid != columns[run.first].tgid ||
			       columns[i].tid != columns[run.first].tid;
		run.by_cpu |= columns[i].cpu != columns[run.first].cpu;
	}
	return run;
}

/* Returns -EXDEV if the sides are not split alike. */
static int pair_columns(struct diff *diff, const struct diff_input inputs[DIFF_SIDES],
			const struct report_options *options)
{
	size_t counters =
		options->compares_columns ? inputs[DIFF_NEW].profile->sum.counters.count : 1;

	for (uint32_t counter = 0; counter < counters; counter++) {
		struct column_run new = run_of(&diff->reports[DIFF_NEW], counter);
		struct column_run old =
			run_of(&diff->reports[DIFF_OLD], old_counter(inputs, counter));

		if (!new.count || (counter && !old.count))
			continue;
		if (MAX(old.count, 1) != new.count || old.by_task != new.by_task ||
		    old.by_cpu != new.by_cpu)
			return -EXDEV;
		for (uint32_t i = 0; i < new.count; i++)
			if (!op_array_push(
				    &diff->columns,
				    (struct diff_column){ { old.first + i, new.first + i } }))
				return -ENOMEM;
	}
	return 0;
}

static int build_sides(struct diff *diff, const struct diff_input inputs[DIFF_SIDES],
		       struct report_options options, bool adds_up)
{
	options.threshold = 0;
	options.merges_cpus |= adds_up;
	options.merges_processes |= adds_up;
	diff->columns.count = 0;
	for (enum diff_side side = DIFF_OLD; side < DIFF_SIDES; side++) {
		report_free(&diff->reports[side]);
		diff->reports[side] = (struct report){ 0 };
		if (report_build(&diff->reports[side], inputs[side].profile, inputs[side].namer,
				 &options))
			return -ENOMEM;
	}
	return pair_columns(diff, inputs, &options);
}

int diff_build(struct diff *diff, const struct diff_input inputs[DIFF_SIDES],
	       const struct report_options *options, struct op_error *error)
{
	OP_AUTO(matcher_free)
	struct matcher matcher = { diff, .by_whole_paths = options->has_whole_paths };

	diff->counters[DIFF_OLD] = old_counter(inputs, 0);
	if (diff->counters[DIFF_OLD] == ODB_NONE)
		return op_fail(error, -ENODATA,
			       "the old profile lacks the event %s; choose one that both have with "
			       "event:NAME",
			       inputs[DIFF_NEW].profile->sum.counters.items[0].event.name);

	int err = build_sides(diff, inputs, *options, !options->compares_columns);

	if (err == -EXDEV)
		err = build_sides(diff, inputs, *options, true);
	if (err || add_side(&matcher, DIFF_NEW) || add_side(&matcher, DIFF_OLD))
		return op_fail_memory(error);
	arrange(diff, options);
	return 0;
}
