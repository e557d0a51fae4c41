#include "utils/profile/callgraph.h"

#include "libop/base/cleanup.h"

/* The largest caller and the largest callee are next to their symbol. */
static int by_place(const void *left, const void *right)
{
	const struct report_row *a = left;
	const struct report_row *b = right;
	int order = OP_COMPARE(b->relation == REPORT_CALLER, a->relation == REPORT_CALLER);

	if (!order)
		order = a->relation == REPORT_CALLER ? report_rank_compare(a->rank, b->rank)
						     : report_rank_compare(b->rank, a->rank);
	if (!order)
		order = OP_COMPARE(a->relation, b->relation);
	if (!order)
		order = strcmp(a->image, b->image);
	if (!order)
		order = strcmp(a->symbol, b->symbol);
	return order ? order : OP_COMPARE(a->number, b->number);
}

/* @sums has room for each column, and is zero before and after. */
static void share_out(struct report_row *rows, size_t count, uint64_t *sums)
{
	for (size_t i = 0; i < count; i++)
		for (size_t j = 0; j < rows[i].cell_count; j++)
			sums[rows[i].cells[j].column] += rows[i].cells[j].weight;
	for (size_t i = 0; i < count; i++) {
		for (size_t j = 0; j < rows[i].cell_count; j++) {
			struct report_cell *cell = &rows[i].cells[j];

			cell->percent = amount_percent((struct amount){ .weight = cell->weight },
						       sums[cell->column]);
		}
	}
	for (size_t i = 0; i < count; i++)
		for (size_t j = 0; j < rows[i].cell_count; j++)
			sums[rows[i].cells[j].column] = 0;
}

/* Returns how many are left. */
static size_t hide_small(struct report_row *rows, size_t count, double threshold)
{
	size_t kept = 0;

	for (size_t i = 0; i < count; i++) {
		bool is_shown = rows[i].relation == REPORT_SELF;

		for (size_t j = 0; j < rows[i].cell_count; j++)
			is_shown |= rows[i].cells[j].percent >= threshold;
		if (is_shown)
			rows[kept++] = rows[i];
	}
	return kept;
}

int callgraph_arrange(struct report *report, const struct report_options *options)
{
	OP_AUTO(op_freep) uint64_t *sums = calloc(report->columns.count + 1, sizeof(*sums));

	if (!sums)
		return -ENOMEM;
	report->row_count = hide_small(report->rows, report->row_count, options->threshold);
	for (size_t i = 0; i < report->row_count; i++) {
		struct report_row *row = &report->rows[i];
		size_t callers = 0;

		qsort(row->nested, row->nested_count, sizeof(*row->nested), by_place);
		/* The row of its own samples ends this at the latest. */
		while (row->nested[callers].relation == REPORT_CALLER)
			callers++;
		if (!options->has_global_percent) {
			share_out(row->nested, callers, sums);
			share_out(row->nested + callers, row->nested_count - callers, sums);
		}
		row->nested_count = hide_small(row->nested, row->nested_count, options->threshold);
	}
	return 0;
}
