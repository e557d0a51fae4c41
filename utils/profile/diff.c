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
	op_array_free(&diff->rows);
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

static int add_side(struct matcher *matcher, enum diff_side side)
{
	struct diff *diff = matcher->diff;
	const struct report *report = &diff->reports[side];

	for (const struct report_row *row = report->rows; row < report->rows + report->row_count;
	     row++) {
		for (const struct report_cell *cell = row->cells;
		     cell < row->cells + row->cell_count; cell++) {
			if (report->columns.items[cell->column].counter != diff->counters[side])
				continue;

			const char *key = key_of(matcher, report, row);
			uint32_t number;

			if (!key || op_set_intern(&matcher->keys, &key, &number) ||
			    (number == diff->rows.count &&
			     !op_array_push(&diff->rows, (struct diff_row){ .row = row })))
				return -ENOMEM;
			diff->rows.items[number].cells[side].samples += cell->samples;
			diff->rows.items[number].cells[side].weight += cell->weight;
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

double diff_share(const struct diff *diff, const struct diff_row *row, enum diff_side side)
{
	uint64_t whole = totals_of(diff, side)->weight;

	return whole ? 100.0 * (double)row->cells[side].weight / (double)whole : 0;
}

double diff_rate(const struct diff *diff, const struct diff_row *row, enum diff_side side)
{
	return rate_of(diff, side, row->cells[side].weight);
}

double diff_change(const struct diff *diff, const struct diff_row *row)
{
	double (*value)(const struct diff *, const struct diff_row *, enum diff_side) =
		row->row->group ? diff_rate : diff_share;
	double old = value(diff, row, DIFF_OLD);

	return old > 0 ? 100 * (value(diff, row, DIFF_NEW) - old) / old : INFINITY;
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
	const struct diff_cell *cell = &row->cells[side];
	struct diff_cell known =
		cell->samples ? *cell : (struct diff_cell){ totals->samples, totals->weight };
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

static int by_rank(const void *left, const void *right)
{
	const struct diff_row *a = left;
	const struct diff_row *b = right;

	if (a->rank != b->rank)
		return OP_COMPARE(b->rank, a->rank);
	/* Equal ranks are on one side, whose report has them in order. */
	return OP_COMPARE(a->row, b->row);
}

static void arrange(struct diff *diff, double threshold)
{
	size_t kept = 0;

	OP_FOR_EACH (row, &diff->rows) {
		if (row->row->group)
			row->rank = fabs(diff_rate(diff, row, DIFF_NEW) -
					 diff_rate(diff, row, DIFF_OLD));
		else
			row->rank = row->cells[DIFF_NEW].samples
					    ? diff_share(diff, row, DIFF_NEW)
					    : diff_share(diff, row, DIFF_OLD) - 100;
		if (fabs(diff_change(diff, row)) >= threshold)
			diff->rows.items[kept++] = *row;
	}
	diff->rows.count = kept;
	op_array_sort(&diff->rows, by_rank);
}

int diff_build(struct diff *diff, const struct diff_input inputs[DIFF_SIDES],
	       const struct report_options *options, bool by_whole_paths, struct op_error *error)
{
	OP_AUTO(matcher_free) struct matcher matcher = { diff, .by_whole_paths = by_whole_paths };
	const struct odb_samples *old = &inputs[DIFF_OLD].profile->sum;
	const char *event = inputs[DIFF_NEW].profile->sum.counters.items[0].event.name;
	struct report_options whole = *options;

	while (strcmp(old->counters.items[diff->counters[DIFF_OLD]].event.name, event) != 0)
		if (++diff->counters[DIFF_OLD] == old->counters.count)
			return op_fail(error, -ENODATA,
				       "the old profile lacks the event %s; choose one that both "
				       "have with event:NAME",
				       event);
	whole.threshold = 0;
	whole.merges_cpus = whole.merges_processes = true;
	for (enum diff_side side = DIFF_SIDES; side-- > DIFF_OLD;)
		if (report_build(&diff->reports[side], inputs[side].profile, inputs[side].namer,
				 &whole) ||
		    add_side(&matcher, side))
			return op_fail_memory(error);
	arrange(diff, options->threshold);
	return 0;
}
