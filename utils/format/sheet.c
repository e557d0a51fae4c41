#include "utils/format/sheet.h"

#include <inttypes.h>
#include <math.h>

#include "libop/base/cleanup.h"
#include "libop/base/text.h"
#include "utils/format/number.h"
#include "utils/profile/path.h"

enum {
	NUMBER_WIDTH = 9,
	RUNNING_SAMPLES_WIDTH = 14,
	RUNNING_SHARE_WIDTH = 11,
	CHANGE_WIDTH = 10,
	SOURCE_WIDTH = 28,
	NAME_WIDTH = 25,
	INDENT = 2,
};

#define NEW "+++"
#define GONE "---"

int sheet_init(struct sheet *sheet, FILE *out, const struct format_options *options,
	       size_t column_count)
{
	sheet->line.out = out;
	sheet->options = options;
	sheet->column_count = column_count;
	sheet->running = calloc(column_count + 1, sizeof(*sheet->running));
	sheet->running_nested = calloc(column_count + 1, sizeof(*sheet->running));
	return sheet->running && sheet->running_nested ? 0 : -ENOMEM;
}

void sheet_free(struct sheet *sheet)
{
	line_free(&sheet->line);
	free(sheet->running);
	free(sheet->running_nested);
}

void sheet_allow_for(struct sheet *sheet, const struct report *report)
{
	sheet->shows_applications |= report->has_several_applications;
	if (profile_is_of_oprofile(report->profile)) {
		sheet->aligns_addresses = true;
		return;
	}
	/* On our sessions, a threshold takes no field away. */
	OP_FOR_EACH (row, &report->all_rows)
		sheet->shows_images |= row->has_dependents;
}

void sheet_allow_for_row(struct sheet *sheet, const struct report_row *row)
{
	sheet->shows_images |= row->image != row->application;
	sheet->has_long_addresses |= row->address > UINT32_MAX;
}

void sheet_print_titles(struct sheet *sheet)
{
	const struct format_options *options = sheet->options;
	struct line *line = &sheet->line;

	if (options->has_no_header)
		return;
	if (options->shows_addresses)
		line_add(line, "vma", NUMBER_WIDTH);
	for (size_t i = 0; i < sheet->column_count; i++) {
		line_add(line, "samples", NUMBER_WIDTH);
		if (options->accumulates)
			line_add(line, "cum. samples", RUNNING_SAMPLES_WIDTH);
		line_add(line, "%", NUMBER_WIDTH);
		if (options->accumulates)
			line_add(line, "cum. %", RUNNING_SHARE_WIDTH);
		if (sheet->shows_changes)
			line_add(line, "diff %", CHANGE_WIDTH);
	}
	if (options->report.has_lines)
		line_add(line, "linenr info", SOURCE_WIDTH);
	sheet_add_names(sheet,
			&(struct report_row){ "app name", "image name", .symbol = "symbol name" });
	line_end(line);
}

void sheet_begin_list(struct sheet *sheet)
{
	memset(sheet->running_nested, 0, sheet->column_count * sizeof(*sheet->running_nested));
}

void sheet_add_address(struct sheet *sheet, const struct report_row *row)
{
	struct number number;

	if (row->parent != ODB_NONE)
		sheet->line.padding = INDENT;
	if (!sheet->options->shows_addresses)
		return;
	snprintf(number.text, sizeof(number.text), "%0*" PRIx64,
		 sheet->aligns_addresses && sheet->has_long_addresses ? 16 : 8, row->address);
	line_add(&sheet->line, row->has_no_address ? NAMES_FOLDED : number.text, NUMBER_WIDTH);
}

static void add_count(struct sheet *sheet, const struct report *report, uint32_t column,
		      const struct report_cell *cell, size_t width)
{
	line_add(&sheet->line,
		 !cell		  ? GONE
		 : !cell->samples ? "0"
				  : count_text(report_count(report, column, *cell)).text,
		 width);
}

static void add_share(struct sheet *sheet, const struct report_cell *cell, size_t width)
{
	line_add(&sheet->line, cell ? percent_text(cell_fraction(cell) * 100).text : GONE, width);
}

void sheet_add_cell(struct sheet *sheet, const struct report *report,
		    const struct report_cell *cell, struct report_cell *running)
{
	bool accumulates = sheet->options->accumulates;

	if (accumulates && running)
		cell_accumulate(running, cell);
	add_count(sheet, report, cell->column, cell, NUMBER_WIDTH);
	if (accumulates)
		add_count(sheet, report, cell->column, running, RUNNING_SAMPLES_WIDTH);
	add_share(sheet, running ? cell : NULL, NUMBER_WIDTH);
	if (accumulates)
		add_share(sheet, running, RUNNING_SHARE_WIDTH);
}

void sheet_add_change(struct sheet *sheet, double change)
{
	line_add(&sheet->line,
		 !isinf(change) ? change_text(change).text
		 : change > 0	? NEW
				: GONE,
		 CHANGE_WIDTH);
}

void sheet_add_source(struct sheet *sheet, const struct report_row *row)
{
	OP_AUTO(op_buffer_free) struct op_buffer text = { 0 };
	const char *file = row->source.file;

	if (!sheet->options->report.has_lines)
		return;
	if (file)
		op_buffer_printf(&text, "%s:%u",
				 sheet->options->has_long_filenames ? file : path_last(file),
				 row->source.line);
	line_add(&sheet->line, file ? op_buffer_text(&text) : "(no location information)",
		 SOURCE_WIDTH);
	sheet->line.text.failed |= text.failed;
}

static void add_file(struct sheet *sheet, const char *name)
{
	line_add(&sheet->line, sheet->options->has_long_filenames ? name : op_base_name(name),
		 NAME_WIDTH);
}

void sheet_add_names(struct sheet *sheet, const struct report_row *row)
{
	if (sheet->shows_images)
		add_file(sheet, row->image);
	if (sheet->shows_applications)
		add_file(sheet, row->application);
	line_add(&sheet->line, row->symbol, 0);
	if (row->relation == REPORT_SELF)
		line_add(&sheet->line, "[self]", 0);
}
