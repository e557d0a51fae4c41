/* A diff as text: symbols in OProfile's layout, and groups in cores. */
#include <inttypes.h>
#include <math.h>

#include "libop/base/cleanup.h"
#include "libop/base/text.h"
#include "utils/format/format.h"
#include "utils/format/heading.h"
#include "utils/format/line.h"
#include "utils/profile/waits.h"

enum { CHANGE_WIDTH = 10 };

static void end_with_names(struct line *line, const struct diff *diff,
			   const struct format_options *options, const struct report_row *row)
{
	const struct report *old = &diff->reports[DIFF_OLD];
	const struct report *new = &diff->reports[DIFF_NEW];

	if (old->has_dependent_images || new->has_dependent_images)
		line_add(line, options->has_long_filenames ? row->image : op_base_name(row->image),
			 LINE_NAME_WIDTH);
	if (old->has_several_applications || new->has_several_applications)
		line_add(line,
			 options->has_long_filenames ? row->application
						     : op_base_name(row->application),
			 LINE_NAME_WIDTH);
	line_add(line, row->symbol, 0);
	line_end(line);
}

static void add_symbol_numbers(struct line *line, const struct diff *diff,
			       const struct diff_row *row)
{
	bool is_gone = !row->cells[DIFF_NEW].samples;
	const struct diff_cell *cell = &row->cells[is_gone ? DIFF_OLD : DIFF_NEW];
	double change = diff_change(diff, row);
	char text[40];

	snprintf(text, sizeof(text), "%" PRIu64,
		 waits_or_samples(diff->reports[DIFF_NEW].profile, diff->counters[DIFF_NEW],
				  (struct amount){ cell->samples, cell->weight }));
	line_add(line, text, LINE_NUMBER_WIDTH);
	line_add(line, is_gone ? "---" : percent_text(diff_share(diff, row, DIFF_NEW)).text,
		 LINE_NUMBER_WIDTH);
	snprintf(text, sizeof(text), change != 0 ? "%+7.4f" : "%7.0f", change);
	line_add(line, is_gone ? "---" : isinf(change) ? "+++" : text, CHANGE_WIDTH);
}

static void print_symbols(struct line *line, const struct diff *diff,
			  const struct format_options *options)
{
	if (!options->has_no_header) {
		line_add(line, "samples", LINE_NUMBER_WIDTH);
		line_add(line, "%", LINE_NUMBER_WIDTH);
		line_add(line, "diff %", CHANGE_WIDTH);
		end_with_names(line, diff, options,
			       &(struct report_row){ .application = "app name",
						     .image = "image name",
						     .symbol = "symbol name" });
	}
	OP_FOR_EACH (row, &diff->rows) {
		add_symbol_numbers(line, diff, row);
		end_with_names(line, diff, options, row->row);
	}
}

static void print_groups(struct line *line, const struct diff *diff,
			 const struct format_options *options)
{
	const struct report *new = &diff->reports[DIFF_NEW];
	const struct group_keys *keys = &new->groups.keys;
	bool has_cores = profile_has_cores(new->profile, diff->counters[DIFF_NEW]);
	int decimals = has_cores ? 3 : 1;

	if (!options->has_no_header) {
		op_buffer_printf(
			&line->text,
			"In %s; ~ marks a change within sampling noise\n%10s %10s %10s %9s  ",
			rate_name(new->profile, diff->counters[DIFF_NEW]), "old", "new", "change",
			"change %");
		for (size_t key = 0; key < keys->count; key++)
			op_buffer_printf(&line->text, "%s%s", key ? "  " : " ",
					 keys->items[key]->name);
		line_end(line);
	}
	OP_FOR_EACH (row, &diff->rows) {
		double before = diff_rate(diff, row, DIFF_OLD);
		double after = diff_rate(diff, row, DIFF_NEW);
		char change[40];

		snprintf(change, sizeof(change), "%+.1f%%", diff_change(diff, row));
		op_buffer_printf(&line->text, "%10.*f %10.*f %+10.*f %9s %c", decimals, before,
				 decimals, after, decimals, after - before,
				 !row->cells[DIFF_OLD].samples	 ? "new"
				 : !row->cells[DIFF_NEW].samples ? "gone"
								 : change,
				 diff_is_noise(diff, row) ? '~' : ' ');
		for (size_t key = 0; key < keys->count; key++) {
			op_buffer_printf(&line->text, key ? "  " : " ");
			format_group_value(&line->text, keys, row->row->group, key, options);
		}
		line_end(line);
	}
}

int format_text_diff(FILE *out, const struct diff *diff, const struct format_options *options)
{
	OP_AUTO(line_free) struct line line = { .out = out };

	if (!options->has_no_header)
		heading_add_preamble(&line.text, &diff->reports[DIFF_NEW], "");
	if (options->report.view == REPORT_GROUPS)
		print_groups(&line, diff, options);
	else
		print_symbols(&line, diff, options);
	return line.text.failed ? -ENOMEM : 0;
}
