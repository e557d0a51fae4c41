#include <inttypes.h>

#include "libop/base/cleanup.h"
#include "libop/base/text.h"
#include "utils/format/format.h"
#include "utils/format/heading.h"
#include "utils/profile/cgroup.h"
#include "utils/profile/path.h"

enum {
	/* A longer name pushes the rest of its own row aside, not that of every row. */
	WIDEST_COLUMN = 48,
	GAP = 2,
};

struct table {
	const struct report *report;
	const struct format_options *options;
	struct op_buffer line;
	size_t widths[GROUP_MAX_KEYS];
	/* By column. */
	struct report_cell *running;
};

static void table_free(struct table *table)
{
	op_buffer_free(&table->line);
	free(table->running);
}

/* Whether the name that stands in for a file or line has a column of its own. */
static bool is_shown_elsewhere(const struct group *group, size_t key)
{
	for (size_t i = 0; i < GROUP_MAX_KEYS; i++)
		if (group->values[i].text == group->values[key].text &&
		    group->values[i].number != GROUP_NO_LINES)
			return true;
	return false;
}

size_t format_group_value(struct op_buffer *out, const struct group_keys *keys,
			  const struct group *group, size_t key,
			  const struct format_options *options)
{
	enum group_kind kind = keys->items[key]->kind;
	struct group_value value = group->values[key];
	const char *text = value.text ? value.text : "";
	bool has_no_lines = value.number == GROUP_NO_LINES;
	char rest[32] = "";
	char id[CGROUP_SHORT_ID + 1];

	if (!options->has_long_filenames && kind == GROUP_ID && strlen(text) == CGROUP_FULL_ID) {
		op_text_fill(id, sizeof(id), text);
		text = id;
	}
	if (!options->has_long_filenames && kind != GROUP_NAME)
		text = kind == GROUP_SOURCE && !has_no_lines ? path_last(text) : op_base_name(text);
	if (has_no_lines && is_shown_elsewhere(group, key))
		text = "";
	if (has_no_lines)
		snprintf(rest, sizeof(rest), "%s(no lines)", *text ? " " : "");
	else if (value.number != ODB_NONE)
		snprintf(rest, sizeof(rest), "%s%" PRIu64, value.text ? ":" : "", value.number);
	else if (!value.text)
		snprintf(rest, sizeof(rest), "all");

	size_t length = op_text_add(out, text, OP_TEXT_TERMINAL);

	return length + op_text_add(out, rest, OP_TEXT_TERMINAL);
}

static size_t add_value(struct table *table, const struct group *group, size_t key)
{
	return format_group_value(&table->line, &table->report->groups.keys, group, key,
				  table->options);
}

static void measure(struct table *table)
{
	const struct group_keys *keys = &table->report->groups.keys;

	for (size_t key = 0; key + 1 < keys->count; key++) {
		table->widths[key] = strlen(keys->items[key]->name);
		for (size_t i = 0; i < table->report->row_count; i++) {
			size_t length = add_value(table, table->report->rows[i].group, key);

			if (length > table->widths[key] && length <= WIDEST_COLUMN)
				table->widths[key] = length;
			table->line.size = 0;
		}
	}
}

/* Without a @row, these add the titles. */
static void add_measure(struct table *table, const struct report_row *row, uint32_t column)
{
	bool is_of_branches = table->report->profile->query.details == ODB_BRANCHES;
	struct measure measure = row ? report_cell(row, column).measure : (struct measure){ 0 };

	if (!table->report->totals[column].measure.samples)
		return;
	if (!row)
		op_buffer_printf(&table->line, " %13s",
				 is_of_branches ? "mispredicted" : "mean latency");
	else if (!measure.samples)
		op_buffer_printf(&table->line, " %13s", "-");
	else if (is_of_branches)
		op_buffer_printf(&table->line, " %12.2f%%", 100 * measure_mean(measure));
	else
		op_buffer_printf(&table->line, " %13.1f", measure_mean(measure));
}

static void add_numbers(struct table *table, const struct report_row *row, uint32_t column)
{
	const struct profile *profile = table->report->profile;
	uint32_t counter = table->report->columns.items[column].counter;

	if (!row) {
		op_buffer_printf(&table->line, "%9s %8s%s", amount_title(profile, counter), "share",
				 cores_title(profile, counter));
		return;
	}

	struct report_cell cell = report_cell(row, column);

	op_buffer_printf(
		&table->line, "%s %7.2f%%",
		amount_text(profile, counter, (struct amount){ cell.samples, cell.weight }).text,
		cell.percent);
	if (profile_has_cores(profile, counter))
		op_buffer_printf(&table->line, " %8.3f",
				 profile_cores(profile, counter, cell.weight));
}

static void add_running(struct table *table, const struct report_row *row, uint32_t column)
{
	const struct profile *profile = table->report->profile;
	uint32_t counter = table->report->columns.items[column].counter;
	struct report_cell *running = &table->running[column];

	if (!row) {
		op_buffer_printf(&table->line, "  cum. %-8s cum. share",
				 amount_title(profile, counter));
		return;
	}

	struct report_cell cell = report_cell(row, column);

	cell_accumulate(running, &cell);
	op_buffer_printf(&table->line, "%14s %10.2f%%",
			 amount_text(profile, counter, cell_amount(running)).text,
			 running->percent);
}

static void add_row(struct table *table, const struct report_row *row)
{
	const struct group_keys *keys = &table->report->groups.keys;
	size_t padding = 0;

	for (uint32_t column = 0; column < table->report->columns.count; column++) {
		add_numbers(table, row, column);
		if (table->options->accumulates)
			add_running(table, row, column);
		add_measure(table, row, column);
	}
	for (size_t i = 0; i < keys->count; i++) {
		op_buffer_printf(&table->line, "%*s", (int)padding + GAP, "");

		size_t length =
			row ? add_value(table, row->group, i)
			    : op_text_add(&table->line, keys->items[i]->name, OP_TEXT_TERMINAL);

		padding = length < table->widths[i] ? table->widths[i] - length : 0;
	}
	op_buffer_add(&table->line, "\n", 1);
}

static void flush(struct table *table, FILE *out)
{
	fputs(op_buffer_text(&table->line), out);
	table->line.size = 0;
}

int format_table(FILE *out, const struct profile *profile, struct namer *namer,
		 const struct format_options *options)
{
	OP_AUTO(report_free) struct report report = { 0 };
	OP_AUTO(table_free) struct table table = { .report = &report, .options = options };

	if (report_build(&report, profile, namer, &options->report))
		return -ENOMEM;
	table.running = calloc(report.columns.count + 1, sizeof(*table.running));
	if (!table.running)
		return -ENOMEM;
	measure(&table);
	if (!options->has_no_header) {
		heading_add_preamble(&table.line, &report, "");
		add_row(&table, NULL);
		flush(&table, out);
	}
	for (size_t i = 0; i < report.row_count; i++) {
		add_row(&table, &report.rows[i]);
		flush(&table, out);
	}
	return table.line.failed ? -ENOMEM : 0;
}
