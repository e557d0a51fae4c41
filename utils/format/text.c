#include <inttypes.h>
#include <string.h>

#include "libop/base/cleanup.h"
#include "libop/base/text.h"
#include "utils/format/format.h"
#include "utils/format/heading.h"
#include "utils/format/line.h"
#include "utils/profile/path.h"

enum { SOURCE_WIDTH = 28 };

#define CALLGRAPH_RULE                                                                             \
	"-------------------------------------------------------------------------------\n"

struct printer {
	const struct report *report;
	const struct format_options *options;
	struct line line;
};

static void printer_free(struct printer *printer)
{
	line_free(&printer->line);
}

static const char *file_name(const struct printer *printer, const char *name)
{
	return printer->options->has_long_filenames ? name : op_base_name(name);
}

static void print_preamble(struct printer *printer)
{
	heading_add_preamble(&printer->line.text, printer->report, "");
	fputs(op_buffer_text(&printer->line.text), printer->line.out);
	printer->line.text.size = 0;
}

static void print_summary_header(struct printer *printer, const char *indent)
{
	static const char *const rules[] = { "  samples|      %|", "------------------" };

	if (printer->options->has_no_header)
		return;
	op_buffer_printf(&printer->line.text, "%s", indent);
	heading_add_titles(&printer->line.text, printer->report);
	for (size_t rule = 0; rule < OP_COUNT_OF(rules); rule++) {
		op_buffer_printf(&printer->line.text, "%s", indent);
		for (size_t i = 0; i < printer->report->columns.count; i++)
			op_buffer_printf(&printer->line.text, "%s", rules[rule]);
		line_end(&printer->line);
	}
}

static void print_summary_row(struct printer *printer, const struct report_row *row,
			      const char *indent)
{
	op_buffer_printf(&printer->line.text, "%s", indent);
	for (uint32_t column = 0; column < printer->report->columns.count; column++) {
		struct report_cell cell = report_cell(row, column);

		op_buffer_printf(&printer->line.text, "%9" PRIu64 " %s ",
				 report_count(printer->report, column, cell),
				 percent_text(cell.percent).text);
	}
	line_add(&printer->line, file_name(printer, row->image ? row->image : row->application), 0);
	line_end(&printer->line);
}

static void print_summary(struct printer *printer)
{
	print_summary_header(printer, "");
	for (size_t i = 0; i < printer->report->row_count; i++) {
		const struct report_row *row = &printer->report->rows[i];

		print_summary_row(printer, row, "");
		if (!row->has_dependents || !row->nested_count)
			continue;
		print_summary_header(printer, "\t");
		for (size_t nested = 0; nested < row->nested_count; nested++)
			print_summary_row(printer, &row->nested[nested], "\t");
	}
}

static void add_source(struct printer *printer, const struct op_source_frame *source)
{
	OP_AUTO(op_buffer_free) struct op_buffer text = { 0 };

	if (source->file)
		op_buffer_printf(&text, "%s:%u",
				 printer->options->has_long_filenames ? source->file
								      : path_last(source->file),
				 source->line);
	else
		op_buffer_printf(&text, "(no location information)");
	line_add(&printer->line, op_buffer_text(&text), SOURCE_WIDTH);
	printer->line.text.failed |= text.failed;
}

static void add_numbers(struct printer *printer, const struct report_row *row)
{
	struct number number;

	if (printer->options->shows_addresses) {
		snprintf(number.text, sizeof(number.text), "%08" PRIx64, row->address);
		line_add(&printer->line, row->has_no_address ? NAMES_FOLDED : number.text,
			 LINE_NUMBER_WIDTH);
	}
	for (uint32_t column = 0; column < printer->report->columns.count; column++) {
		struct report_cell cell = report_cell(row, column);

		snprintf(number.text, sizeof(number.text), "%" PRIu64,
			 report_count(printer->report, column, cell));
		line_add(&printer->line, number.text, LINE_NUMBER_WIDTH);
		line_add(&printer->line, percent_text(cell.percent).text, LINE_NUMBER_WIDTH);
	}
	if (printer->options->report.has_lines)
		add_source(printer, &row->source);
}

static void end_with_names(struct printer *printer, const char *image, const char *application,
			   const char *symbol)
{
	if (printer->report->has_dependent_images)
		line_add(&printer->line, file_name(printer, image), LINE_NAME_WIDTH);
	if (printer->report->has_several_applications)
		line_add(&printer->line, file_name(printer, application), LINE_NAME_WIDTH);
	line_add(&printer->line, symbol, 0);
	line_end(&printer->line);
}

static void print_calls(struct printer *printer, const struct report_row *row)
{
	OP_AUTO(op_buffer_free) struct op_buffer name = { 0 };
	bool is_among_callers = true;

	for (size_t i = 0; i < row->nested_count; i++) {
		const struct report_row *other = &row->nested[i];

		if (is_among_callers && other->relation != REPORT_CALLER) {
			is_among_callers = false;
			add_numbers(printer, row);
			end_with_names(printer, row->image, row->application, row->symbol);
		}
		name.size = 0;
		op_buffer_printf(&name, "%s%s", other->symbol,
				 other->relation == REPORT_SELF ? " [self]" : "");
		printer->line.padding = 2;
		add_numbers(printer, other);
		end_with_names(printer, other->image, other->application, op_buffer_text(&name));
	}
	printer->line.text.failed |= name.failed;
	fputs(CALLGRAPH_RULE, printer->line.out);
}

static void print_symbols(struct printer *printer)
{
	const struct report *report = printer->report;

	if (!printer->options->has_no_header) {
		if (printer->options->shows_addresses)
			line_add(&printer->line, "vma", LINE_NUMBER_WIDTH);
		for (size_t i = 0; i < report->columns.count; i++) {
			line_add(&printer->line, "samples", LINE_NUMBER_WIDTH);
			line_add(&printer->line, "%", LINE_NUMBER_WIDTH);
		}
		if (printer->options->report.has_lines)
			line_add(&printer->line, "linenr info", SOURCE_WIDTH);
		end_with_names(printer, "image name", "app name", "symbol name");
	}
	if (report->view == REPORT_CALLGRAPH) {
		fputs(CALLGRAPH_RULE, printer->line.out);
		for (size_t i = 0; i < report->row_count; i++)
			print_calls(printer, &report->rows[i]);
		return;
	}
	for (size_t i = 0; i < report->row_count; i++) {
		const struct report_row *row = &report->rows[i];

		add_numbers(printer, row);
		end_with_names(printer, row->image, row->application, row->symbol);
		for (size_t nested = 0; nested < row->nested_count; nested++) {
			printer->line.padding = 2;
			add_numbers(printer, &row->nested[nested]);
			line_end(&printer->line);
		}
	}
}

int format_text(FILE *out, const struct profile *profile, struct namer *namer,
		const struct format_options *options)
{
	OP_AUTO(report_free) struct report report = { 0 };
	OP_AUTO(printer_free)
	struct printer printer = { .line.out = out, .report = &report, .options = options };

	if (options->report.view == REPORT_GROUPS)
		return format_table(out, profile, namer, options);
	if (report_build(&report, profile, namer, &options->report))
		return -ENOMEM;
	if (!options->has_no_header)
		print_preamble(&printer);
	if (report.view == REPORT_SUMMARY)
		print_summary(&printer);
	else
		print_symbols(&printer);
	return printer.line.text.failed ? -ENOMEM : 0;
}
