#include <inttypes.h>

#include "libop/base/cleanup.h"
#include "utils/format/format.h"
#include "utils/format/json_parts.h"
#include "utils/profile/timeline.h"

/* Raised only when a field changes its meaning or goes; new fields may come at any time. */
enum { JSON_VERSION = 1 };

static void put_cores(struct json_writer *writer, json_object *object,
		      const struct profile *profile, uint32_t counter, uint64_t weight)
{
	if (profile_has_cores(profile, counter))
		json_put_ratio(writer, object, "cores", profile_cores(profile, counter, weight));
}

json_object *json_put_amount(struct json_writer *writer, json_object *parent, const char *key,
			     const struct profile *profile, uint32_t counter, struct amount amount)
{
	json_object *object = json_put(writer, parent, key, json_object_new_object());

	json_put_count(writer, object, "samples", amount.samples);
	json_put_count(writer, object, "weight", amount.weight);
	json_put_ratio(writer, object, "percent",
		       amount_percent(amount, profile->events.items[counter].weight));
	put_cores(writer, object, profile, counter, amount.weight);
	return object;
}

static void put_stacks(struct json_writer *writer, json_object *event,
		       const struct profile *profile, uint32_t counter)
{
	const struct wholeness *stacks = &profile->events.items[counter].stacks;
	json_object *object = json_put(writer, event, "stacks", json_object_new_object());

	json_put_amount(writer, object, "whole", profile, counter, stacks->whole);
	json_put_amount(writer, object, "folded", profile, counter, stacks->folded);
	json_put_amount(writer, object, "unrecorded", profile, counter, stacks->unrecorded);

	json_object *cut = json_put(writer, object, "cut", json_object_new_object());

	for (unsigned i = 0; i < WHOLENESS_CAUSES; i++)
		if (stacks->cut[i].samples)
			json_put_amount(writer, cut, cut_cause_of(i).key, profile, counter,
					stacks->cut[i]);
}

static void put_event(struct json_writer *writer, json_object *events,
		      const struct profile *profile, uint32_t counter)
{
	const struct odb_event *event = &profile->sum.counters.items[counter].event;
	const struct profile_event *totals = &profile->events.items[counter];
	json_object *object = json_put(writer, events, NULL, json_object_new_object());

	json_put_text(writer, object, "name", event->name);
	json_put_count(writer, object, "samples", totals->samples);
	json_put_count(writer, object, "weight", totals->weight);
	json_put_text(writer, object, "unit",
		      event->flags & ODB_EVENT_IS_TIME ? "nanoseconds" : "occurrences");
	if (profile_is_wait(profile, counter))
		json_put(writer, object, "is_wait", json_object_new_boolean(true));
	if (event->period)
		json_put_count(writer, object, "period", event->period);
	json_put_count(writer, object, "duration_ns", totals->duration);
	put_cores(writer, object, profile, counter, totals->weight);
	if (totals->stacks.is_measured)
		put_stacks(writer, object, profile, counter);
}

static void put_id(struct json_writer *writer, json_object *object, const char *key, uint32_t id)
{
	if (id != ODB_NONE)
		json_put_count(writer, object, key, id);
}

static void put_names(struct json_writer *writer, json_object *object, const struct report_row *row)
{
	char address[24];

	json_put_text(writer, object, "application", row->application);
	json_put_text(writer, object, "image", row->image);
	if (row->symbol) {
		/* As text, since many parsers round numbers above 2^53. */
		snprintf(address, sizeof(address), "0x%" PRIx64, row->address);
		json_put_text(writer, object, "symbol", row->symbol);
		if (!row->has_no_address)
			json_put_text(writer, object, "address", address);
	}
	if (row->source.file) {
		json_put_text(writer, object, "file", row->source.file);
		json_put_count(writer, object, "line", row->source.line);
	}
}

void json_put_group(struct json_writer *writer, json_object *object, const struct group_keys *keys,
		    const struct group *group)
{
	for (size_t i = 0; i < keys->count; i++) {
		const struct group_key *key = keys->items[i];
		struct group_value value = group->values[i];

		if (value.number == GROUP_NO_LINES) {
			json_put_text(writer, object, "without_lines", value.text);
		} else if (key->kind == GROUP_NUMBER) {
			put_id(writer, object, key->member, (uint32_t)value.number);
			if (value.text)
				json_put_text(writer, object, "without_id", value.text);
		} else {
			json_put_text(writer, object, key->member, value.text);
			put_id(writer, object, "line", (uint32_t)value.number);
		}
	}
}

/* The callers or callees of a row of a call graph, in one column. */
static void put_calls(struct json_writer *writer, json_object *object, const struct report *report,
		      const struct report_row *row, uint32_t column, enum report_relation relation)
{
	json_object *list =
		json_put(writer, object, relation == REPORT_CALLER ? "callers" : "callees",
			 json_object_new_array());

	for (size_t i = 0; i < row->nested_count; i++) {
		/* The largest first, which for callers is the last. */
		const struct report_row *other =
			&row->nested[relation == REPORT_CALLER ? row->nested_count - 1 - i : i];
		struct report_cell cell = report_cell(other, column);

		if (other->relation == relation && cell.samples)
			put_names(writer,
				  json_put_amount(writer, list, NULL, report->profile,
						  report->columns.items[column].counter,
						  (struct amount){ cell.samples, cell.weight }),
				  other);
	}
}

static void put_measure(struct json_writer *writer, json_object *object,
			const struct profile *profile, struct measure measure)
{
	if (!measure.samples)
		return;
	if (profile->query.details == ODB_BRANCHES) {
		json_put_count(writer, object, "mispredicted", measure.sum);
		json_put_count(writer, object, "predicted", measure.samples - measure.sum);
	} else {
		json_put_ratio(writer, object, "mean_latency", measure_mean(measure));
	}
}

/* One object for each column in which the row has samples. If it is not NULL, @running has each
 * column's sum so far. */
static void put_row(struct json_writer *writer, json_object *rows, const struct report *report,
		    const struct report_row *row, struct amount *running)
{
	for (const struct report_cell *cell = row->cells; cell < row->cells + row->cell_count;
	     cell++) {
		const struct report_column *column = &report->columns.items[cell->column];
		const struct profile *profile = report->profile;
		uint64_t whole = profile->events.items[column->counter].weight;
		json_object *object = json_put(writer, rows, NULL, json_object_new_object());

		if (row->group)
			json_put_group(writer, object, &report->groups.keys, row->group);
		else
			put_names(writer, object, row);
		json_put_text(writer, object, "event",
			      profile->sum.counters.items[column->counter].event.name);
		json_put_count(writer, object, "event_index", column->counter);
		put_id(writer, object, "tgid", column->tgid);
		put_id(writer, object, "tid", column->tid);
		put_id(writer, object, "cpu", column->cpu);
		json_put_count(writer, object, "samples", cell->samples);
		json_put_count(writer, object, "weight", cell->weight);
		json_put_ratio(writer, object, "percent",
			       whole ? 100.0 * (double)cell->weight / (double)whole : 0);
		put_cores(writer, object, profile, column->counter, cell->weight);
		put_measure(writer, object, profile, cell->measure);
		if (running) {
			amount_add(&running[cell->column], cell_amount(cell));
			json_put_amount(writer, object, "accumulated", profile, column->counter,
					running[cell->column]);
		}
		if (report->view == REPORT_CALLGRAPH) {
			put_calls(writer, object, report, row, cell->column, REPORT_CALLER);
			put_calls(writer, object, report, row, cell->column, REPORT_CALLEE);
		}
	}
}

static void put_range(struct json_writer *writer, json_object *object, uint64_t since,
		      uint64_t until)
{
	json_put_text(writer, object, "since", when_for_programs(since).text);
	json_put_text(writer, object, "until", when_for_programs(until).text);
}

static void put_coverage(struct json_writer *writer, json_object *root, const coverage *covered)
{
	if (!covered->count)
		return;
	put_range(writer, root, coverage_extent(covered).since, coverage_extent(covered).until);

	json_object *gaps = json_put(writer, root, "gaps", json_object_new_array());

	for (size_t i = 1; i < covered->count; i++)
		put_range(writer, json_put(writer, gaps, NULL, json_object_new_object()),
			  covered->items[i - 1].until, covered->items[i].since);
}

json_object *json_new_report(struct json_writer *writer, const struct profile *profile)
{
	json_object *root = json_object_new_object();
	struct odb_stats stats = { 0 };

	json_put_count(writer, root, "version", JSON_VERSION);
	if (profile->is_partial)
		json_put(writer, root, "partial", json_object_new_boolean(true));

	json_object *events = json_put(writer, root, "events", json_object_new_array());

	for (uint32_t counter = 0; counter < profile->sum.counters.count; counter++) {
		put_event(writer, events, profile, counter);
		odb_stats_add(&stats, &profile->sum.counters.items[counter].stats);
	}
	json_put_stats(writer, root, &stats);
	put_coverage(writer, root, &profile->covered);
	return root;
}

static void put_steps(struct json_writer *writer, json_object *rows,
		      const struct timeline *timeline, const struct timeline_row *row)
{
	const struct profile *profile = timeline->profile;
	const struct steps *steps = &profile->steps;

	for (size_t step = 0; step < steps->recorded.count; step++) {
		if (!row->cells[step].samples)
			continue;

		json_object *object = json_put(writer, rows, NULL, json_object_new_object());
		uint64_t start = steps->start + step * steps->length;

		json_put_group(writer, object, &timeline->groups.keys, row->group);
		put_range(writer, object, start, start + steps->length);
		json_put_text(writer, object, "event", profile->sum.counters.items[0].event.name);
		json_put_count(writer, object, "samples", row->cells[step].samples);
		json_put_count(writer, object, "weight", row->cells[step].weight);
		json_put_ratio(writer, object,
			       profile_has_cores(profile, 0) ? "cores" : "per_second",
			       timeline_rate(timeline, row, step));
	}
}

int format_json_timeline(FILE *out, const struct profile *profile, struct namer *namer,
			 const struct format_options *options)
{
	OP_AUTO(timeline_free) struct timeline timeline = { 0 };
	struct json_writer writer = { 0 };

	if (timeline_build(&timeline, profile, namer, options->report.keys,
			   options->report.threshold, SIZE_MAX))
		return -ENOMEM;

	json_object *root = json_new_report(&writer, profile);

	json_put_count(&writer, root, "step_ns", profile->steps.length);

	json_object *rows = json_put(&writer, root, "rows", json_object_new_array());

	OP_FOR_EACH (row, &timeline.rows)
		put_steps(&writer, rows, &timeline, row);
	return json_print(&writer, root, out);
}

static void put_side(struct json_writer *writer, json_object *parent, const struct diff *diff,
		     const struct diff_row *row, enum diff_side side)
{
	json_object *object = side == DIFF_NEW
				      ? parent
				      : json_put(writer, parent, "old", json_object_new_object());
	bool has_cores = profile_has_cores(diff->reports[side].profile, diff->counters[side]);
	struct report_cell cell = diff_side_cell(diff, row, 0, side);

	json_put_count(writer, object, "samples", cell.samples);
	json_put_count(writer, object, "weight", cell.weight);
	json_put_ratio(writer, object, "percent", cell.percent);
	json_put_ratio(writer, object, has_cores ? "cores" : "per_second",
		       diff_rate(diff, row, side));
}

int format_json_diff(FILE *out, const struct diff *diff, const struct format_options *options)
{
	const struct profile *profile = diff->reports[DIFF_NEW].profile;
	struct json_writer writer = { 0 };
	json_object *root = json_new_report(&writer, profile);

	json_put(&writer, root, "old", json_new_report(&writer, diff->reports[DIFF_OLD].profile));

	json_object *rows = json_put(&writer, root, "rows", json_object_new_array());

	OP_FOR_EACH (row, &diff->rows) {
		json_object *object = json_put(&writer, rows, NULL, json_object_new_object());

		if (row->row->group)
			json_put_group(&writer, object, &options->report.keys, row->row->group);
		else
			put_names(&writer, object, row->row);
		json_put_text(&writer, object, "event",
			      profile->sum.counters.items[diff->counters[DIFF_NEW]].event.name);
		put_side(&writer, object, diff, row, DIFF_NEW);
		put_side(&writer, object, diff, row, DIFF_OLD);
		if (row->is_on[DIFF_OLD])
			json_put_ratio(&writer, object, "change_percent",
				       diff_change(diff, row, 0));
		json_put(&writer, object, "is_noise",
			 json_object_new_boolean(diff_is_noise(diff, row)));
	}
	return json_print(&writer, root, out);
}

int format_json(FILE *out, const struct profile *profile, struct namer *namer,
		const struct format_options *options)
{
	OP_AUTO(report_free) struct report report = { 0 };
	struct json_writer writer = { 0 };

	if (report_build(&report, profile, namer, &options->report))
		return -ENOMEM;

	OP_AUTO(op_freep) struct amount *running = NULL;

	if (options->accumulates && !(running = calloc(report.columns.count + 1, sizeof(*running))))
		return -ENOMEM;

	json_object *root = json_new_report(&writer, profile);
	json_object *rows = json_put(&writer, root, "rows", json_object_new_array());

	/* Only the innermost rows, so that they add up to the totals. */
	for (size_t i = 0; i < report.row_count; i++) {
		if (report.view != REPORT_SUMMARY && report.view != REPORT_DETAILS) {
			put_row(&writer, rows, &report, &report.rows[i], running);
			continue;
		}
		for (size_t nested = 0; nested < report.rows[i].nested_count; nested++)
			put_row(&writer, rows, &report, &report.rows[i].nested[nested], running);
	}
	return json_print(&writer, root, out);
}
