/* Every view as one table, with the rows and the names of JSON. The columns depend on the options
 * and the events, never on a row. */
#include <inttypes.h>
#include <math.h>

#include "libop/base/cleanup.h"
#include "utils/format/csv_writer.h"
#include "utils/format/format.h"
#include "utils/profile/calls.h"
#include "utils/profile/timeline.h"
#include "utils/profile/tree.h"

static struct csv csv_to(FILE *out, const struct format_options *options)
{
	return (struct csv){ .out = out, .has_no_header = options->has_no_header };
}

static void put_amount(struct csv *csv, const struct profile *profile, uint32_t counter,
		       struct amount amount)
{
	csv_count(csv, "samples", amount.samples);
	csv_count(csv, "weight", amount.weight);
	csv_ratio(csv, "percent", amount_percent(amount, profile->events.items[counter].weight));
	csv_ratio(csv, "cores",
		  profile_has_cores(profile, counter)
			  ? profile_cores(profile, counter, amount.weight)
			  : NAN);
}

static void put_event(struct csv *csv, const struct profile *profile, uint32_t counter)
{
	csv_text(csv, "event", profile->sum.counters.items[counter].event.name);
}

static const char *rate_name(const struct profile *profile, uint32_t counter)
{
	return profile_has_cores(profile, counter) ? "cores" : "per_second";
}

static void put_source(struct csv *csv, struct group_value value, bool has_line)
{
	bool has_file = value.text && value.number != GROUP_NO_LINES;

	csv_text(csv, "file", has_file ? value.text : NULL);
	if (has_line)
		csv_count_if(csv, "line", has_file, value.number);
	csv_text(csv, "without_lines", has_file ? NULL : value.text);
}

/* @group may be NULL. */
static void put_group(struct csv *csv, const struct group_keys *keys, const struct group *group)
{
	bool has_lines = false;

	for (size_t i = 0; i < keys->count; i++)
		has_lines |= !strcmp(keys->items[i]->name, "line");
	for (size_t i = 0; i < keys->count; i++) {
		const struct group_key *key = keys->items[i];
		struct group_value value =
			group ? group->values[i] : (struct group_value){ NULL, ODB_NONE };

		if (key->kind == GROUP_NUMBER && !value.text)
			csv_count_if(csv, key->member, value.number != ODB_NONE, value.number);
		else if (key->kind != GROUP_SOURCE)
			csv_text(csv, key->member, value.text);
		else if (!has_lines || !strcmp(key->name, "line"))
			put_source(csv, value, has_lines);
	}
}

static void put_names(struct csv *csv, const struct report_options *options,
		      const struct report_row *row)
{
	char address[24];

	if (options->view == REPORT_GROUPS) {
		put_group(csv, &options->keys, row->group);
		return;
	}
	csv_text(csv, "application", row->application);
	csv_text(csv, "image", row->image);
	if (options->view == REPORT_SUMMARY)
		return;
	snprintf(address, sizeof(address), "0x%" PRIx64, row->address);
	csv_text(csv, "symbol", row->symbol);
	csv_text(csv, "address", row->symbol && !row->has_no_address ? address : NULL);
	if (options->has_lines) {
		csv_text(csv, "file", row->source.file);
		csv_count_if(csv, "line", row->source.file, row->source.line);
	}
}

struct table {
	struct csv csv;
	struct report report;
	const struct format_options *options;
	/* Whether any column is of one process, thread or CPU. */
	bool has_tgid, has_tid, has_cpu;
	/* By column: the sum so far. */
	struct amount *running;
};

static void table_free(struct table *table)
{
	csv_free(&table->csv);
	report_free(&table->report);
	free(table->running);
}

static void put_column(struct table *table, const struct report_column *column)
{
	struct csv *csv = &table->csv;

	put_event(csv, table->report.profile, column->counter);
	if (table->report.profile->events.count > 1)
		csv_count(csv, "event_index", column->counter);
	if (table->has_tgid)
		csv_count_if(csv, "tgid", column->tgid != ODB_NONE, column->tgid);
	if (table->has_tid)
		csv_count_if(csv, "tid", column->tid != ODB_NONE, column->tid);
	if (table->has_cpu)
		csv_count_if(csv, "cpu", column->cpu != ODB_NONE, column->cpu);
}

static void put_measure(struct csv *csv, enum odb_family family, struct measure measure)
{
	if (family == ODB_BRANCHES) {
		csv_count_if(csv, "mispredicted", measure.samples, measure.sum);
		csv_count_if(csv, "predicted", measure.samples, measure.samples - measure.sum);
	} else if (family) {
		csv_ratio(csv, "mean_latency", measure.samples ? measure_mean(measure) : NAN);
	}
}

/* In a call graph, @cell may be that of @other, a caller or callee of @row. Otherwise that is an
 * empty row. */
static void put_record(struct table *table, const struct report_row *row,
		       const struct report_row *other, const struct report_cell *cell)
{
	static const char *const relations[] = {
		[REPORT_UNRELATED] = "self", [REPORT_CALLER] = "caller", [REPORT_CALLEE] = "callee"
	};
	const struct report *report = &table->report;
	struct report_column column = { 0 };
	struct csv *csv = &table->csv;

	if (cell->column < report->columns.count)
		column = report->columns.items[cell->column];
	put_names(csv, &table->options->report, row);
	if (report->view == REPORT_CALLGRAPH) {
		csv_text(csv, "relation", relations[other->relation]);
		csv->prefix = "other_";
		put_names(csv, &table->options->report, other);
		csv->prefix = NULL;
	}
	put_column(table, &column);
	put_amount(csv, report->profile, column.counter, cell_amount(cell));
	put_measure(csv, report->profile->query.details, cell->measure);
	if (table->options->accumulates) {
		if (other->relation == REPORT_UNRELATED)
			amount_add(&table->running[cell->column], cell_amount(cell));
		csv->prefix = "accumulated_";
		put_amount(csv, report->profile, column.counter, table->running[cell->column]);
		csv->prefix = NULL;
	}
	csv_end_record(csv);
}

static void put_row(struct table *table, const struct report_row *row)
{
	for (size_t i = 0; i < row->cell_count; i++)
		put_record(table, row, &(struct report_row){ 0 }, &row->cells[i]);
}

static void put_calls(struct table *table, const struct report_row *row)
{
	for (size_t nested = 0; nested < row->nested_count; nested++) {
		const struct report_row *other = &row->nested[nested];

		for (size_t i = 0; other->relation != REPORT_SELF && i < other->cell_count; i++)
			put_record(table, row, other, &other->cells[i]);
	}
}

int format_csv(FILE *out, const struct profile *profile, struct namer *namer,
	       const struct format_options *options)
{
	OP_AUTO(table_free) struct table table = { csv_to(out, options), .options = options };
	const struct report *report = &table.report;
	const struct report_row empty = { 0 };

	if (report_build(&table.report, profile, namer, &options->report) ||
	    !(table.running = calloc(report->columns.count + 1, sizeof(*table.running))))
		return -ENOMEM;
	OP_FOR_EACH (column, &report->columns) {
		table.has_tgid |= column->tgid != ODB_NONE;
		table.has_tid |= column->tid != ODB_NONE;
		table.has_cpu |= column->cpu != ODB_NONE;
	}
	put_record(&table, &empty, &empty, &(struct report_cell){ 0 });

	/* Only the innermost rows, so that they add up to the totals. */
	bool is_nested = report->view == REPORT_SUMMARY || report->view == REPORT_DETAILS;

	for (size_t i = 0; i < report->row_count; i++) {
		const struct report_row *row = &report->rows[i];

		for (size_t nested = 0; is_nested && nested < row->nested_count; nested++)
			put_row(&table, &row->nested[nested]);
		if (!is_nested)
			put_row(&table, row);
		if (report->view == REPORT_CALLGRAPH)
			put_calls(&table, row);
	}
	return csv_status(&table.csv);
}

static void put_step(struct csv *csv, const struct timeline *timeline,
		     const struct timeline_row *row, size_t step)
{
	const struct profile *profile = timeline->profile;
	uint64_t start = profile->steps.start + step * profile->steps.length;

	csv_text(csv, "since", when_for_programs(start).text);
	csv_text(csv, "until", when_for_programs(start + profile->steps.length).text);
	put_group(csv, &timeline->groups.keys, row ? row->group : NULL);
	put_event(csv, profile, 0);
	csv_count(csv, "samples", row ? row->cells[step].samples : 0);
	csv_count(csv, "weight", row ? row->cells[step].weight : 0);
	csv_ratio(csv, rate_name(profile, 0), row ? timeline_rate(timeline, row, step) : 0);
	csv_end_record(csv);
}

int format_csv_timeline(FILE *out, const struct profile *profile, struct namer *namer,
			const struct format_options *options)
{
	OP_AUTO(timeline_free) struct timeline timeline = { 0 };
	OP_AUTO(csv_free) struct csv csv = csv_to(out, options);

	if (timeline_build(&timeline, profile, namer, options->report.keys,
			   options->report.threshold, SIZE_MAX))
		return -ENOMEM;
	put_step(&csv, &timeline, NULL, 0);
	for (size_t step = 0; step < profile->steps.recorded.count; step++)
		OP_FOR_EACH (row, &timeline.rows)
			if (row->cells[step].samples)
				put_step(&csv, &timeline, row, step);
	return csv_status(&csv);
}

/* @row is NULL for the header. */
static void put_change(struct csv *csv, const struct diff *diff, const struct diff_row *row,
		       const struct report_options *options)
{
	static const enum diff_side sides[] = { DIFF_NEW, DIFF_OLD };

	put_names(csv, options, row ? row->row : &(struct report_row){ 0 });
	put_event(csv, diff->reports[DIFF_NEW].profile, diff->counters[DIFF_NEW]);
	for (size_t i = 0; i < OP_COUNT_OF(sides); i++) {
		enum diff_side side = sides[i];
		struct report_cell cell =
			row ? diff_side_cell(diff, row, 0, side) : (struct report_cell){ 0 };

		csv->prefix = side == DIFF_OLD ? "old_" : NULL;
		csv_count(csv, "samples", cell.samples);
		csv_count(csv, "weight", cell.weight);
		csv_ratio(csv, "percent", cell.percent);
		csv_ratio(csv, rate_name(diff->reports[side].profile, diff->counters[side]),
			  row ? diff_rate(diff, row, side) : 0);
	}
	csv->prefix = NULL;
	csv_ratio(csv, "change_percent",
		  row && row->is_on[DIFF_OLD] ? diff_change(diff, row, 0) : NAN);
	csv_count(csv, "is_noise", row && diff_is_noise(diff, row));
	csv_end_record(csv);
}

int format_csv_diff(FILE *out, const struct diff *diff, const struct format_options *options)
{
	OP_AUTO(csv_free) struct csv csv = csv_to(out, options);

	put_change(&csv, diff, NULL, &options->report);
	OP_FOR_EACH (row, &diff->rows)
		put_change(&csv, diff, row, &options->report);
	return csv_status(&csv);
}

static void put_place(struct csv *csv, size_t row, uint32_t parent, uint32_t depth)
{
	csv_count(csv, "row", row);
	csv_count_if(csv, "parent", depth, parent);
	csv_count(csv, "depth", depth);
}

static void put_branch(struct csv *csv, const struct groups *groups, const struct tree_row *row,
		       size_t number)
{
	put_place(csv, number, row->parent, row->depth);
	put_group(csv, &groups->keys, row->group);
	csv_text(csv, "image", row->function ? row->function->image : NULL);
	csv_text(csv, "symbol", row->function ? row->function->symbol : NULL);
	csv_count(csv, "is_recursive", row->is_recursive);
	put_event(csv, groups->profile, 0);
	csv->prefix = "self_";
	put_amount(csv, groups->profile, 0, row->self);
	csv->prefix = "total_";
	put_amount(csv, groups->profile, 0, row->total);
	csv->prefix = NULL;
	csv_end_record(csv);
}

int format_csv_tree(FILE *out, const struct profile *profile, struct namer *namer,
		    const struct format_options *options)
{
	OP_AUTO(tree_free) struct tree tree = { 0 };
	OP_AUTO(csv_free) struct csv csv = csv_to(out, options);

	if (tree_build(&tree, profile, namer, &options->report))
		return -ENOMEM;
	put_branch(&csv, &tree.paths.groups, &(struct tree_row){ 0 }, 0);
	for (size_t i = 0; i < tree.rows.count; i++)
		put_branch(&csv, &tree.paths.groups, &tree.rows.items[i], i);
	return csv_status(&csv);
}

static void put_path(struct csv *csv, const struct odb_event *event, const struct call_path *row,
		     size_t number)
{
	const struct odb_call_cost *cost = &row->cost;

	put_place(csv, number, row->parent, row->depth);
	csv_text(csv, "image", row->image);
	csv_text(csv, "symbol", row->symbol);
	csv_count(csv, "calls", cost->calls);
	csv_count_if(csv, "unreturned", cost->calls, cost->unreturned);
	csv_count_if(csv, "branches", cost->calls, cost->branches);
	csv_text(csv, "unit", odb_event_call_unit(event));
	csv_count_if(csv, "total", cost->calls, cost->total);
	csv_count_if(csv, "self", cost->calls, cost->self);
	csv_count_if(csv, "mean", cost->calls, cost->calls ? cost->total / cost->calls : 0);
	csv_count_if(csv, "p50", cost->calls, row->median);
	csv_count_if(csv, "p99", cost->calls, row->p99);
	csv_count_if(csv, "max", cost->calls, cost->longest);
	csv_end_record(csv);
}

int format_csv_calls(FILE *out, const struct profile *profile, struct namer *namer,
		     const struct format_options *options)
{
	OP_AUTO(call_paths_free) struct call_paths paths = { 0 };
	OP_AUTO(csv_free) struct csv csv = csv_to(out, options);

	if (call_paths_build(&paths, profile, namer, options->report.threshold))
		return -ENOMEM;

	const struct odb_event *event = &profile->sum.counters.items[paths.counter].event;

	put_path(&csv, event, &(struct call_path){ 0 }, 0);
	for (size_t i = 0; i < paths.rows.count; i++)
		put_path(&csv, event, &paths.rows.items[i], i);
	return csv_status(&csv);
}
