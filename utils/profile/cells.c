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

int cells_find(struct cells *cells, struct cell_key key, uint32_t *ret)
{
	*ret = (uint32_t)cells->all.count;
	if (key.row == cells->latest.count) {
		/* No index is made until some row gets a second cell. */
		if (!op_array_push(&cells->latest, *ret) || !op_array_push(&cells->keys, key))
			return -ENOMEM;
	} else if (cells->keys.items[cells->latest.items[key.row]].column == key.column) {
		*ret = cells->latest.items[key.row];
	} else if (op_set_intern(&cells->keys, &key, ret)) {
		return -ENOMEM;
	}
	cells->latest.items[key.row] = *ret;
	return *ret < cells->all.count ||
			       op_array_push(
				       &cells->all,
				       (struct report_cell){ .row = key.row, .column = key.column })
		       ? 0
		       : -ENOMEM;
}

int cells_add(struct cells *cells, const struct report_cell *more)
{
	uint32_t number;

	if (cells_find(cells, (struct cell_key){ more->row, more->column }, &number))
		return -ENOMEM;

	struct report_cell *cell = &cells->all.items[number];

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
