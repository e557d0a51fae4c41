#include <inttypes.h>
#include <string.h>

#include "libop/base/cleanup.h"
#include "libop/base/text.h"
#include "utils/format/format.h"

enum {
	NUMBER_WIDTH = 9,
	NAME_WIDTH = 25,
	/* Of a summary's column, between its bars. */
	TITLE_WIDTH = 17,
};

struct printer {
	FILE *out;
	const struct report *report;
	const struct format_options *options;
	struct op_buffer line;
	/* Spaces that are due before the next field, so that no line ends in them. */
	size_t padding;
	/* What tells the columns apart. */
	bool by_event;
	bool by_tgid;
	bool by_tid;
	bool by_cpu;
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

struct number {
	char text[32];
};

static struct number percent_text(double percent)
{
	struct number number;

	if (percent <= 0)
		snprintf(number.text, sizeof(number.text), "%7d", 0);
	else if (percent <= 0.001)
		snprintf(number.text, sizeof(number.text), "%7.1e", percent);
	else
		snprintf(number.text, sizeof(number.text), "%7.*f", percent < 99.99995 ? 4 : 3,
			 percent);
	return number;
}

static void find_axes(struct printer *printer)
{
	const struct report_column *first = printer->report->columns.items;
	bool are_main_threads = true;

	OP_FOR_EACH (column, &printer->report->columns) {
		printer->by_event |= column->counter != first->counter;
		printer->by_tgid |= column->tgid != first->tgid;
		printer->by_tid |= column->tid != first->tid;
		printer->by_cpu |= column->cpu != first->cpu;
		are_main_threads &= column->tid == column->tgid;
	}
	printer->by_tid &= !are_main_threads;
	printer->by_tgid &= !printer->by_tid;
	printer->by_event |= !printer->by_tid && !printer->by_tgid && !printer->by_cpu;
}

/* The mean, where the period varied. */
static uint64_t period_of(const struct profile *profile, uint32_t counter)
{
	const struct profile_event *event = &profile->events.items[counter];

	return event->samples ? (event->weight + event->samples / 2) / event->samples : 0;
}

static struct number id_text(uint32_t id)
{
	struct number number = { "all" };

	if (id != ODB_NONE)
		snprintf(number.text, sizeof(number.text), "%u", id);
	return number;
}

static void print_event(struct printer *printer, uint32_t counter)
{
	const struct profile *profile = printer->report->profile;
	const struct odb_event *event = &profile->sum.counters.items[counter].event;

	op_buffer_printf(&printer->line, "Counted ");
	op_text_add(&printer->line, event->name, OP_TEXT_TERMINAL);
	op_buffer_printf(&printer->line,
			 " events (%s%s) with a unit mask of 0x%02" PRIx64 " (%s) count %" PRIu64,
			 event->flags & ODB_EVENT_IS_TIME ? "nanoseconds on a CPU" : "occurrences",
			 !(event->flags & ODB_EVENT_IN_KERNEL) ? ", user code only"
			 : !(event->flags & ODB_EVENT_IN_USER) ? ", kernel only"
							       : "",
			 event->unit_mask, event->unit_mask ? "as given" : "No unit mask",
			 period_of(profile, counter));
	end_line(printer);
}

static void describe_column(struct printer *printer, const struct report_column *column)
{
	struct op_buffer *line = &printer->line;

	if (printer->by_tid)
		op_buffer_printf(line, "Processes with a thread ID of %s",
				 id_text(column->tid).text);
	if (printer->by_tgid)
		op_buffer_printf(line, "Processes with a thread group ID of %s",
				 id_text(column->tgid).text);
	if (printer->by_cpu)
		op_buffer_printf(line, "%s on CPU %s", line->size ? "" : "Samples",
				 id_text(column->cpu).text);
	if (!line->size)
		return;
	if (printer->by_event) {
		op_buffer_printf(line, ", event ");
		op_text_add(
			line,
			printer->report->profile->sum.counters.items[column->counter].event.name,
			OP_TEXT_TERMINAL);
	}
	end_line(printer);
}

static void print_preamble(struct printer *printer)
{
	const struct report *report = printer->report;
	const struct odb_info *info = &report->profile->sum.info;

	op_buffer_printf(&printer->line, "CPU: ");
	op_text_add(&printer->line, info->cpu_model, OP_TEXT_TERMINAL);
	op_buffer_printf(&printer->line, ", speed %g MHz (estimated)", info->cpu_khz / 1000.0);
	end_line(printer);
	OP_FOR_EACH (column, &report->columns)
		if (column == report->columns.items || column->counter != column[-1].counter)
			print_event(printer, column->counter);
	OP_FOR_EACH (column, &report->columns)
		describe_column(printer, column);
}

static void add_title(struct printer *printer, const struct report_column *column)
{
	OP_AUTO(op_buffer_free) struct op_buffer title = { 0 };
	const struct profile *profile = printer->report->profile;
	char cut[TITLE_WIDTH + 1];

	if (printer->by_tid)
		op_buffer_printf(&title, " tid:%s", id_text(column->tid).text);
	if (printer->by_tgid)
		op_buffer_printf(&title, " tgid:%s", id_text(column->tgid).text);
	if (printer->by_cpu)
		op_buffer_printf(&title, " cpu:%s", id_text(column->cpu).text);
	if (printer->by_event)
		op_buffer_printf(&title, " %s:%" PRIu64,
				 profile->sum.counters.items[column->counter].event.name,
				 period_of(profile, column->counter));

	const char *text = op_buffer_text(&title);

	text += *text == ' ';
	if (snprintf(cut, sizeof(cut), "%*s", TITLE_WIDTH, text) > TITLE_WIDTH)
		memset(cut + TITLE_WIDTH - 3, '.', 3);
	op_text_add(&printer->line, cut, OP_TEXT_TERMINAL);
	op_buffer_printf(&printer->line, "|");
}

static void print_summary_header(struct printer *printer, const char *indent)
{
	static const char *const rules[] = { "  samples|      %|", "------------------" };

	if (printer->options->has_no_header)
		return;
	op_buffer_printf(&printer->line, "%s", indent);
	OP_FOR_EACH (column, &printer->report->columns)
		add_title(printer, column);
	end_line(printer);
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

	if (report_build(&report, profile, namer, &options->report))
		return -ENOMEM;
	find_axes(&printer);
	if (!options->has_no_header)
		print_preamble(&printer);
	if (report.view == REPORT_SUMMARY)
		print_summary(&printer);
	else
		print_symbols(&printer);
	return printer.line.failed ? -ENOMEM : 0;
}
