/* A diff as text: symbols in OProfile's layout, and groups in cores. */
#include <math.h>

#include "libop/base/cleanup.h"
#include "utils/format/heading.h"
#include "utils/format/sheet.h"

static void print_symbol(struct sheet *sheet, const struct diff *diff, const struct diff_row *row)
{
	bool is_gone = !row->is_on[DIFF_NEW];
	enum diff_side side = is_gone ? DIFF_OLD : DIFF_NEW;

	sheet_add_address(sheet, row->row);
	for (uint32_t column = 0; column < diff->columns.count; column++) {
		struct report_cell cell = diff_side_cell(diff, row, column, side);

		sheet_add_cell(sheet, &diff->reports[side], &cell,
			       is_gone ? NULL : &sheet->running[column]);
		sheet_add_change(sheet, is_gone			? -INFINITY
					: !row->is_on[DIFF_OLD] ? INFINITY
								: diff_change(diff, row, column));
	}
	sheet_add_source(sheet, row->row);
	sheet_add_names(sheet, row->row);
	line_end(&sheet->line);
}

static void print_symbols(struct sheet *sheet, const struct diff *diff)
{
	sheet->shows_changes = true;
	for (enum diff_side side = DIFF_OLD; side < DIFF_SIDES; side++)
		sheet_allow_for(sheet, &diff->reports[side]);
	OP_FOR_EACH (row, &diff->rows)
		sheet_allow_for_row(sheet, row->row);
	sheet_print_titles(sheet);
	OP_FOR_EACH (row, &diff->rows)
		print_symbol(sheet, diff, row);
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

		snprintf(change, sizeof(change), "%+.1f%%", diff_change(diff, row, 0));
		op_buffer_printf(&line->text, "%10.*f %10.*f %+10.*f %9s %c", decimals, before,
				 decimals, after, decimals, after - before,
				 !row->is_on[DIFF_OLD]	 ? "new"
				 : !row->is_on[DIFF_NEW] ? "gone"
							 : change,
				 diff_is_noise(diff, row) ? '~' : ' ');
		for (size_t key = 0; key < keys->count; key++) {
			op_buffer_printf(&line->text, key ? "  " : " ");
			format_group_value(&line->text, keys, row->row->group, key, options);
		}
		line_end(line);
	}
}

/* It names only the columns that are compared. */
static int add_preamble(struct op_buffer *text, const struct diff *diff)
{
	const struct report *new = &diff->reports[DIFF_NEW];
	OP_AUTO(report_free) struct report compared = { .profile = new->profile };

	OP_FOR_EACH (column, &diff->columns)
		if (!op_array_push(&compared.columns, new->columns.items[column->sides[DIFF_NEW]]))
			return -ENOMEM;
	heading_add_preamble(text, &compared, "");
	return 0;
}

int format_text_diff(FILE *out, const struct diff *diff, const struct format_options *options)
{
	OP_AUTO(sheet_free) struct sheet sheet = { 0 };

	if (sheet_init(&sheet, out, options, diff->columns.count) ||
	    (!options->has_no_header && add_preamble(&sheet.line.text, diff)))
		return -ENOMEM;
	if (options->report.view == REPORT_GROUPS)
		print_groups(&sheet.line, diff, options);
	else
		print_symbols(&sheet, diff);
	return line_finish(&sheet.line);
}
