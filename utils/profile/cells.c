#include "utils/profile/cells.h"

void cell_accumulate(struct report_cell *running, const struct report_cell *cell)
{
	running->samples += cell->samples;
	running->weight += cell->weight;
	if (cell->whole)
		cell_set_whole(running, cell->whole);
}

void cells_free(struct cells *cells)
{
	op_array_free(&cells->all);
	op_set_free(&cells->keys);
	op_array_free(&cells->latest);
}

/* Make it the latest of its row. */
static int find_cell(struct cells *cells, struct cell_key key)
{
	struct report_cell empty = { .row = key.row, .column = key.column };
	uint32_t number = (uint32_t)cells->all.count;

	/* A row's first cell is indexed only when some row gets a second. */
	if (key.row == cells->latest.count)
		return op_array_push(&cells->latest, number) && op_array_push(&cells->keys, key) &&
				       op_array_push(&cells->all, empty)
			       ? 0
			       : -ENOMEM;
	if (cells->all.items[cells->latest.items[key.row]].column == key.column)
		return 0;
	if (op_set_intern(&cells->keys, &key, &number) ||
	    (number == cells->all.count && !op_array_push(&cells->all, empty)))
		return -ENOMEM;
	cells->latest.items[key.row] = number;
	return 0;
}

int cells_add(struct cells *cells, const struct report_cell *more)
{
	if (find_cell(cells, (struct cell_key){ more->row, more->column }))
		return -ENOMEM;

	struct report_cell *cell = &cells->all.items[cells->latest.items[more->row]];

	cell->samples += more->samples;
	cell->weight += more->weight;
	cell->measure.sum += more->measure.sum;
	cell->measure.samples += more->measure.samples;
	return 0;
}

static int by_row_and_column(const void *left, const void *right)
{
	const struct report_cell *a = left;
	const struct report_cell *b = right;

	return a->row != b->row ? OP_COMPARE(a->row, b->row) : OP_COMPARE(a->column, b->column);
}

void cells_finish(struct cells *cells)
{
	if (cells->all.count > cells->latest.count)
		op_array_sort(&cells->all, by_row_and_column);
	op_set_free(&cells->keys);
	op_array_free(&cells->latest);
}
