/* A call tree for a terminal. Only a fork indents, so a deep stack is a column of names. */
#include "libop/base/cleanup.h"
#include "libop/base/text.h"
#include "utils/format/format.h"
#include "utils/format/heading.h"
#include "utils/profile/tree.h"

/* After so many forks the drawing starts again at the left. */
enum { MOST_RAILS = 12 };

/* A row of which some children are still to come. */
struct level {
	const struct tree_row *row;
	size_t lines_left;
	bool is_fork;
};

struct printer {
	FILE *out;
	const struct profile *profile;
	const struct tree *tree;
	const struct format_options *options;
	struct op_buffer line;
	OP_ARRAY(struct level) levels;
	/* For each fork above the line at hand, whether it has more branches. */
	OP_ARRAY(bool) rails;
	/* The last tree had one line, or there was none. */
	bool needs_no_gap;
};

static void printer_free(struct printer *printer)
{
	op_buffer_free(&printer->line);
	op_array_free(&printer->levels);
	op_array_free(&printer->rails);
}

static void end_line(struct printer *printer)
{
	fprintf(printer->out, "%s\n", op_buffer_text(&printer->line));
	printer->line.size = 0;
}

static bool shows_callers(const struct printer *printer)
{
	return printer->options->report.tree == REPORT_TREE_OF_CALLERS;
}

static double percent_of(const struct printer *printer, struct amount amount)
{
	return amount_percent(amount, printer->profile->events.items[0].weight);
}

/* @leading is what the rows are ordered by. */
static void add_numbers(struct printer *printer, struct amount leading, struct amount other)
{
	op_buffer_printf(&printer->line, "%s", amount_text(printer->profile, 0, leading).text);
	if (profile_has_cores(printer->profile, 0))
		op_buffer_printf(&printer->line, " %8.3f",
				 profile_cores(printer->profile, 0, leading.weight));
	op_buffer_printf(&printer->line, " %7.2f%%", percent_of(printer, leading));
	if (other.samples)
		op_buffer_printf(&printer->line, " %7.2f%%  ", percent_of(printer, other));
	else
		op_buffer_printf(&printer->line, "%11s", "");
}

static void print_header(struct printer *printer)
{
	struct report_column column = { 0, ODB_NONE, ODB_NONE, ODB_NONE };
	struct report report = { printer->profile, .columns = { .items = &column, .count = 1 } };
	bool callers = shows_callers(printer);

	heading_add_preamble(&printer->line, &report, "");
	op_buffer_printf(&printer->line, "%9s%s %8s %8s  function, then %s",
			 amount_title(printer->profile, 0), cores_title(printer->profile, 0),
			 callers ? "self" : "total", callers ? "total" : "self",
			 callers ? "its callers" : "what it calls");
	end_line(printer);
}

/* Draw the way to the next line below the innermost level. */
static void add_rails(struct printer *printer)
{
	struct level *level = &printer->levels.items[printer->levels.count - 1];
	size_t count = printer->rails.count;
	size_t skipped = count ? (count - 1) / MOST_RAILS * MOST_RAILS : 0;

	level->lines_left--;
	if (level->is_fork)
		printer->rails.items[count - 1] = level->lines_left;
	if (skipped)
		op_buffer_printf(&printer->line, "+%zu ", skipped);
	for (size_t i = skipped; i < count; i++) {
		bool goes_on = printer->rails.items[i];

		if (level->is_fork && i + 1 == count)
			op_buffer_printf(&printer->line, goes_on ? "|- " : "`- ");
		else
			op_buffer_printf(&printer->line, goes_on ? "|  " : "   ");
	}
}

/* Rows that are small alone get a line if together they are not. */
static bool has_line(const struct printer *printer, const struct tree_hidden *hidden)
{
	return hidden->rows &&
	       percent_of(printer, hidden->amount) >= printer->options->report.threshold;
}

static void print_hidden(struct printer *printer, const struct tree_hidden *hidden)
{
	add_numbers(printer, hidden->amount, (struct amount){ 0 });
	if (printer->levels.count)
		add_rails(printer);
	op_buffer_printf(&printer->line, "[%zu below %g%%]", hidden->rows,
			 printer->options->report.threshold);
	end_line(printer);
}

static void close_levels(struct printer *printer, size_t depth)
{
	for (; printer->levels.count > depth; printer->levels.count--) {
		const struct level *level = &printer->levels.items[printer->levels.count - 1];

		if (level->lines_left)
			print_hidden(printer, &level->row->hidden);
		printer->rails.count -= level->is_fork;
	}
}

static void add_name(struct printer *printer, const struct tree_row *row)
{
	const struct group_keys *keys = &printer->options->report.keys;
	const struct path_function *above =
		row->depth ? printer->tree->rows.items[row->parent].function : NULL;

	for (size_t i = 0; row->group && i < keys->count; i++) {
		op_buffer_printf(&printer->line, "%s%s: ", i ? ", " : "", keys->items[i]->name);
		format_group_value(&printer->line, keys, row->group, i, printer->options);
	}
	if (row->group)
		return;

	const char *image = row->function->image;

	op_text_add(&printer->line, row->function->symbol, OP_TEXT_TERMINAL);
	if (row->is_recursive)
		op_buffer_printf(&printer->line, " [recursive]");
	if (!image || (above && above->image == image))
		return;
	op_buffer_printf(&printer->line, "  (");
	op_text_add(&printer->line,
		    printer->options->has_long_filenames ? image : op_base_name(image),
		    OP_TEXT_TERMINAL);
	op_buffer_printf(&printer->line, ")");
}

/* A blank line sets a tree of several lines apart. */
static void start_tree(struct printer *printer, bool is_first, size_t lines_below)
{
	if (!is_first && (lines_below || !printer->needs_no_gap))
		end_line(printer);
	printer->needs_no_gap = !lines_below;
}

static int print_row(struct printer *printer, const struct tree_row *row)
{
	size_t lines = row->children + has_line(printer, &row->hidden);
	struct level level = { row, lines, lines > 1 };

	close_levels(printer, row->depth);
	if (!row->depth)
		start_tree(printer, row == printer->tree->rows.items, lines);
	if (shows_callers(printer) && row->function)
		add_numbers(printer, row->self, row->total);
	else
		add_numbers(printer, row->total, row->self);
	if (row->depth)
		add_rails(printer);
	add_name(printer, row);
	end_line(printer);
	return op_array_push(&printer->levels, level) &&
			       (!level.is_fork || op_array_push(&printer->rails, true))
		       ? 0
		       : -ENOMEM;
}

int format_text_tree(FILE *out, const struct profile *profile, struct namer *namer,
		     const struct format_options *options)
{
	OP_AUTO(tree_free) struct tree tree = { 0 };
	OP_AUTO(printer_free) struct printer printer = { out, profile, &tree, .options = options };

	if (tree_build(&tree, profile, namer, &options->report))
		return -ENOMEM;
	if (!options->has_no_header)
		print_header(&printer);
	OP_FOR_EACH (row, &tree.rows)
		if (print_row(&printer, row))
			return -ENOMEM;
	close_levels(&printer, 0);
	if (has_line(&printer, &tree.hidden_roots)) {
		start_tree(&printer, !tree.rows.count, 0);
		print_hidden(&printer, &tree.hidden_roots);
	}
	if (tree.hidden.rows && !options->has_no_header)
		fprintf(out,
			"\nHidden: %zu %s below %g%%, with %.2f%% in all; --threshold=0 shows "
			"everything\n",
			tree.hidden.rows, tree.hidden.rows == 1 ? "branch" : "branches",
			options->report.threshold, percent_of(&printer, tree.hidden.amount));
	return printer.line.failed ? -ENOMEM : 0;
}
