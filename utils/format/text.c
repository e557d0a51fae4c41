#include <inttypes.h>
#include <string.h>

#include "libop/base/cleanup.h"
#include "libop/base/text.h"
#include "utils/format/format.h"
#include "utils/format/heading.h"
#include "utils/profile/path.h"

enum {
	NUMBER_WIDTH = 9,
	NAME_WIDTH = 25,
	SOURCE_WIDTH = 28,
};

struct printer {
	FILE *out;
	const struct report *report;
	const struct format_options *options;
	struct op_buffer line;
	/* Spaces that are due before the next field, so that no line ends in them. */
	size_t padding;
};

static void printer_free(struct printer *printer)
{
	op_buffer_free(&printer->line);
}

static void add_field(struct printer *printer, const char *text, size_t width)
{
	void *spaces = op_buffer_extend(&printer->line, printer->padding);

	if (spaces)
		memset(spaces, ' ', printer->padding);

	size_t length = op_text_add(&printer->line, text, OP_TEXT_TERMINAL);

	printer->padding = length < width ? width - length : 1;
}

static void end_line(struct printer *printer)
{
	fprintf(printer->out, "%s\n", op_buffer_text(&printer->line));
	printer->line.size = 0;
	printer->padding = 0;
}

static const char *file_name(const struct printer *printer, const char *name)
{
	return printer->options->has_long_filenames ? name : op_base_name(name);
}

static void print_preamble(struct printer *printer)
{
	heading_add_preamble(&printer->line, printer->report, "");
	fputs(op_buffer_text(&printer->line), printer->out);
	printer->line.size = 0;
}

static void print_summary_header(struct printer *printer, const char *indent)
{
	static const char *const rules[] = { "  samples|      %|", "------------------" };

	if (printer->options->has_no_header)
		return;
	op_buffer_printf(&printer->line, "%s", indent);
	heading_add_titles(&printer->line, printer->report);
	for (size_t rule = 0; rule < OP_COUNT_OF(rules); rule++) {
		op_buffer_printf(&printer->line, "%s", indent);
		for (size_t i = 0; i < printer->report->columns.count; i++)
			op_buffer_printf(&printer->line, "%s", rules[rule]);
		end_line(printer);
	}
}

static void print_summary_row(struct printer *printer, const struct report_row *row,
			      const char *indent)
{
	op_buffer_printf(&printer->line, "%s", indent);
	for (uint32_t column = 0; column < printer->report->columns.count; column++) {
		struct report_cell cell = report_cell(row, column);

		op_buffer_printf(&printer->line, "%9" PRIu64 " %s ", cell.samples,
				 percent_text(cell.percent).text);
	}
	add_field(printer, file_name(printer, row->image ? row->image : row->application), 0);
	end_line(printer);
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
	add_field(printer, op_buffer_text(&text), SOURCE_WIDTH);
	printer->line.failed |= text.failed;
}

static void add_numbers(struct printer *printer, const struct report_row *row)
{
	struct number number;

	if (printer->options->shows_addresses) {
		snprintf(number.text, sizeof(number.text), "%08" PRIx64, row->address);
		add_field(printer, number.text, NUMBER_WIDTH);
	}
	for (uint32_t column = 0; column < printer->report->columns.count; column++) {
		struct report_cell cell = report_cell(row, column);

		snprintf(number.text, sizeof(number.text), "%" PRIu64, cell.samples);
		add_field(printer, number.text, NUMBER_WIDTH);
		add_field(printer, percent_text(cell.percent).text, NUMBER_WIDTH);
	}
	if (printer->options->report.has_lines)
		add_source(printer, &row->source);
}

static void end_with_names(struct printer *printer, const char *image, const char *application,
			   const char *symbol)
{
	if (printer->report->has_dependent_images)
		add_field(printer, file_name(printer, image), NAME_WIDTH);
	if (printer->report->has_several_applications)
		add_field(printer, file_name(printer, application), NAME_WIDTH);
	add_field(printer, symbol, 0);
	end_line(printer);
}

static void print_symbols(struct printer *printer)
{
	const struct report *report = printer->report;

	if (!printer->options->has_no_header) {
		if (printer->options->shows_addresses)
			add_field(printer, "vma", NUMBER_WIDTH);
		for (size_t i = 0; i < report->columns.count; i++) {
			add_field(printer, "samples", NUMBER_WIDTH);
			add_field(printer, "%", NUMBER_WIDTH);
		}
		if (printer->options->report.has_lines)
			add_field(printer, "linenr info", SOURCE_WIDTH);
		end_with_names(printer, "image name", "app name", "symbol name");
	}
	for (size_t i = 0; i < report->row_count; i++) {
		const struct report_row *row = &report->rows[i];

		add_numbers(printer, row);
		end_with_names(printer, row->image, row->application, row->symbol);
		for (size_t nested = 0; nested < row->nested_count; nested++) {
			printer->padding = 2;
			add_numbers(printer, &row->nested[nested]);
			end_line(printer);
		}
	}
}

int format_text(FILE *out, const struct profile *profile, struct namer *namer,
		const struct format_options *options)
{
	OP_AUTO(report_free) struct report report = { 0 };
	OP_AUTO(printer_free)
	struct printer printer = { .out = out, .report = &report, .options = options };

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
	return printer.line.failed ? -ENOMEM : 0;
}
