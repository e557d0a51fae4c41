/* Traced calls for a terminal: a line for each path, indented under its caller. */
#include <inttypes.h>

#include "libop/base/cleanup.h"
#include "libop/base/text.h"
#include "utils/format/format.h"
#include "utils/profile/calls.h"

/* After so many levels the indentation starts again at the left. */
enum { MOST_LEVELS = 24 };

static void add_length(struct op_buffer *line, uint64_t length, bool is_time)
{
	static const char *const units[] = { "us", "ms", "s" };
	double value = (double)length / 1000;
	size_t unit = 0;

	if (!is_time || length < 1000) {
		op_buffer_printf(line, " %*" PRIu64 "%s", is_time ? 7 : 9, length,
				 is_time ? "ns" : "");
		return;
	}
	for (; value >= 999.5 && unit + 1 < OP_COUNT_OF(units); unit++)
		value /= 1000;
	op_buffer_printf(line, " %*.*f%s", 9 - (int)strlen(units[unit]),
			 (value < 9.995) + (value < 99.95), value, units[unit]);
}

static void add_numbers(struct op_buffer *line, const struct call_path *row, bool is_time)
{
	const struct odb_call_cost *cost = &row->cost;
	const uint64_t lengths[] = {
		cost->total, cost->self, cost->calls ? cost->total / cost->calls : 0,
		row->median, row->p99,	 cost->longest
	};

	op_buffer_printf(line, "%9" PRIu64, cost->calls);
	for (size_t i = 0; i < OP_COUNT_OF(lengths); i++)
		if (cost->calls)
			add_length(line, lengths[i], is_time);
		else
			op_buffer_printf(line, " %9s", "-");
}

static void add_name(struct op_buffer *line, const struct call_paths *paths,
		     const struct call_path *row, const struct format_options *options)
{
	uint32_t skipped = row->depth / MOST_LEVELS * MOST_LEVELS;

	op_buffer_printf(line, "  ");
	if (skipped)
		op_buffer_printf(line, "+%u ", skipped);
	op_buffer_printf(line, "%*s", 2 * (int)(row->depth - skipped), "");
	op_text_add(line, row->symbol, OP_TEXT_TERMINAL);
	if (row->image && (!row->depth || paths->rows.items[row->parent].image != row->image)) {
		op_buffer_printf(line, "  (");
		op_text_add(line,
			    options->has_long_filenames ? row->image : op_base_name(row->image),
			    OP_TEXT_TERMINAL);
		op_buffer_printf(line, ")");
	}
	if (row->cost.unreturned)
		op_buffer_printf(line, "  [%" PRIu64 " without a return]", row->cost.unreturned);
}

int format_text_calls(FILE *out, const struct profile *profile, struct namer *namer,
		      const struct format_options *options)
{
	OP_AUTO(call_paths_free) struct call_paths paths = { 0 };
	OP_AUTO(op_buffer_free) struct op_buffer line = { 0 };
	bool has_branches = false;

	if (call_paths_build(&paths, profile, namer, options->report.threshold))
		return -ENOMEM;

	const struct odb_event *event = &profile->sum.counters.items[paths.counter].event;

	OP_FOR_EACH (row, &paths.rows)
		has_branches |= row->cost.branches > 0;
	if (!options->has_no_header)
		fprintf(out,
			"Traced %" PRIu64 " calls; lengths are in %s\n"
			"%9s %9s %9s %9s %9s %9s %9s%s  function, then what it calls\n",
			profile->events.items[paths.counter].samples, odb_event_call_unit(event),
			"calls", "total", "self", "mean", "p50", "p99", "max",
			has_branches ? "  branches" : "");
	OP_FOR_EACH (row, &paths.rows) {
		line.size = 0;
		add_numbers(&line, row, event->flags & ODB_EVENT_IS_TIME);
		if (has_branches)
			op_buffer_printf(&line, " %9" PRIu64, row->cost.branches);
		add_name(&line, &paths, row, options);
		fprintf(out, "%s\n", op_buffer_text(&line));
	}
	if (paths.hidden && !options->has_no_header)
		fprintf(out, "\nHidden: %zu %s below %g%%\n", paths.hidden,
			paths.hidden == 1 ? "path" : "paths", options->report.threshold);
	return line.failed ? -ENOMEM : 0;
}
