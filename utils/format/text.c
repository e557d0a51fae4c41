/* OProfile's layouts: the summary, and symbols with their addresses or their calls. */
#include <inttypes.h>

#include "libop/base/cleanup.h"
#include "libop/base/text.h"
#include "utils/format/heading.h"
#include "utils/format/sheet.h"
#include "utils/profile/callgraph.h"

#define CALLGRAPH_RULE                                                                             \
	"-------------------------------------------------------------------------------"

static void print_summary_header(struct sheet *sheet, const struct report *report,
				 const char *indent)
{
	static const char *const rules[] = { "  samples|      %|", "------------------" };
	struct op_buffer *text = &sheet->line.text;

	if (sheet->options->has_no_header)
		return;
	op_buffer_printf(text, "%s", indent);
	heading_add_titles(text, report);
	for (size_t rule = 0; rule < OP_COUNT_OF(rules); rule++) {
		op_buffer_printf(text, "%s", indent);
		for (size_t i = 0; i < report->columns.count; i++)
			op_buffer_printf(text, "%s", rules[rule]);
		line_end(&sheet->line);
	}
}

static void print_summary_row(struct sheet *sheet, const struct report *report,
			      const struct report_row *row, const char *indent)
{
	const char *name = row->image ? row->image : row->application;

	op_buffer_printf(&sheet->line.text, "%s", indent);
	for (uint32_t column = 0; column < report->columns.count; column++) {
		struct report_cell cell = report_cell(row, column);

		op_buffer_printf(&sheet->line.text, "%9" PRIu64 " %s ",
				 report_count(report, column, cell),
				 percent_text(cell_fraction(&cell) * 100).text);
	}
	line_add(&sheet->line, sheet->options->has_long_filenames ? name : op_base_name(name), 0);
	line_end(&sheet->line);
}

static void print_summary(struct sheet *sheet, const struct report *report)
{
	print_summary_header(sheet, report, "");
	for (size_t i = 0; i < report->row_count; i++) {
		const struct report_row *row = &report->rows[i];

		print_summary_row(sheet, report, row, "");
		if (!row->has_dependents || !row->nested_count)
			continue;
		print_summary_header(sheet, report, "\t");
		for (size_t nested = 0; nested < row->nested_count; nested++)
			print_summary_row(sheet, report, &row->nested[nested], "\t");
	}
}

static void print_row(struct sheet *sheet, const struct report *report,
		      const struct report_row *row)
{
	bool is_nested = row->parent != ODB_NONE;
	struct report_cell *running = is_nested ? sheet->running_nested : sheet->running;

	sheet_add_address(sheet, row);
	for (uint32_t column = 0; column < report->columns.count; column++) {
		struct report_cell cell = report_cell(row, column);

		sheet_add_cell(sheet, report, &cell, &running[column]);
	}
	sheet_add_source(sheet, row);
	if (!is_nested || row->relation)
		sheet_add_names(sheet, row);
	line_end(&sheet->line);
}

/* Callers stand above it, and all other nested rows below. */
static void print_symbol(struct sheet *sheet, const struct report *report,
			 const struct report_row *row)
{
	size_t next = 0;

	sheet_begin_list(sheet);
	for (; next < row->nested_count && row->nested[next].relation == REPORT_CALLER; next++)
		print_row(sheet, report, &row->nested[next]);
	print_row(sheet, report, row);
	sheet_begin_list(sheet);
	for (; next < row->nested_count; next++)
		print_row(sheet, report, &row->nested[next]);
}

static void print_rule(struct sheet *sheet)
{
	op_buffer_add(&sheet->line.text, CALLGRAPH_RULE, strlen(CALLGRAPH_RULE));
	line_end(&sheet->line);
}

static int print_callgraph(struct sheet *sheet, struct report *report)
{
	print_rule(sheet);
	for (size_t i = 0; i < report->row_count; i++) {
		if (callgraph_expand(report, &report->rows[i]))
			return -ENOMEM;
		print_symbol(sheet, report, &report->rows[i]);
		print_rule(sheet);
		callgraph_collapse(&report->rows[i]);
	}
	return 0;
}

static int print_symbols(struct sheet *sheet, struct report *report)
{
	sheet_allow_for(sheet, report);
	for (size_t i = 0; i < report->row_count; i++)
		sheet_allow_for_row(sheet, &report->rows[i]);
	sheet_print_titles(sheet);
	if (report->view == REPORT_CALLGRAPH)
		return print_callgraph(sheet, report);
	for (size_t i = 0; i < report->row_count; i++)
		print_symbol(sheet, report, &report->rows[i]);
	return 0;
}

int format_text(FILE *out, const struct profile *profile, struct namer *namer,
		const struct format_options *options)
{
	OP_AUTO(report_free) struct report report = { 0 };
	OP_AUTO(sheet_free) struct sheet sheet = { 0 };

	if (options->report.view == REPORT_GROUPS)
		return format_table(out, profile, namer, options);
	if (report_build_collapsed(&report, profile, namer, &options->report) ||
	    sheet_init(&sheet, out, options, report.columns.count))
		return -ENOMEM;
	if (!options->has_no_header)
		heading_add_preamble(&sheet.line.text, &report, "");
	if (report.view == REPORT_SUMMARY)
		print_summary(&sheet, &report);
	else if (print_symbols(&sheet, &report))
		return -ENOMEM;
	return line_finish(&sheet.line);
}
