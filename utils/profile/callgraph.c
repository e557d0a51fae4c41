#include "utils/profile/callgraph.h"

#include "libop/base/cleanup.h"
#include "libop/base/memory.h"

/* A nested row in the making, and far cheaper to sort. */
struct relative {
	const struct report_row *row;
	const struct report_cell *cells;
	struct report_rank rank;
	uint32_t cell_count;
	enum report_relation relation;
};

struct nester {
	struct report *report;
	const struct report_options *options;
	struct relative *relatives;
	/* By row: where its relatives end, and those of the next begin. */
	size_t *ends;
	/* By column: the weight of the list at hand. */
	uint64_t *sums;
};

static void nester_free(struct nester *nester)
{
	free(nester->relatives);
	free(nester->ends);
	free(nester->sums);
}

void callgraph_free(struct callgraph *graph)
{
	op_set_free(&graph->calls);
	cells_free(&graph->cells);
}

/* Leaves each of the ends at the start of its row's relatives. */
static int make_room(struct nester *nester, const struct callgraph *graph)
{
	struct report *report = nester->report;
	size_t count = 0;

	OP_FOR_EACH (call, &graph->calls) {
		nester->ends[call->caller]++;
		nester->ends[call->callee]++;
	}
	OP_FOR_EACH (row, &report->all_rows) {
		size_t own = row->is_hidden ? 0 : nester->ends[row->number] + 1;

		nester->ends[row->number] = count;
		count += own;
	}
	nester->relatives = op_table_alloc(count + 1, sizeof(*nester->relatives));
	report->relatives = op_table_alloc(count + 1, sizeof(*report->relatives));
	report->relative_cells =
		op_table_alloc(2 * graph->cells.all.count + report->cells.all.count + 1,
			       sizeof(*report->relative_cells));
	return nester->relatives && report->relatives && report->relative_cells ? 0 : -ENOMEM;
}

static void relate(struct nester *nester, uint32_t parent, uint32_t other,
		   enum report_relation relation, struct relative relative)
{
	const struct report_row *rows = nester->report->all_rows.items;

	relative.row = &rows[other];
	relative.relation = relation;
	if (!rows[parent].is_hidden)
		nester->relatives[nester->ends[parent]++] = relative;
}

static void find_relatives(struct nester *nester, const struct callgraph *graph)
{
	const struct report_cell *cells = graph->cells.all.items;

	for (size_t i = 0; i < graph->cells.all.count;) {
		struct row_pair call = graph->calls.items[cells[i].row];
		struct relative relative = { .cells = &cells[i] };

		for (; i < graph->cells.all.count && cells[i].row == relative.cells->row; i++) {
			relative.cell_count++;
			report_rank_add(nester->report, &relative.rank, &cells[i]);
		}
		relate(nester, call.callee, call.caller, REPORT_CALLER, relative);
		relate(nester, call.caller, call.callee, REPORT_CALLEE, relative);
	}
	OP_FOR_EACH (row, &nester->report->all_rows)
		relate(nester, row->number, row->number, REPORT_SELF,
		       (struct relative){ .cells = row->cells,
					  .cell_count = (uint32_t)row->cell_count,
					  .rank = row->rank });
}

/* As OProfile has them: within an image, the functions with samples and then the others. */
static int break_tie(const struct report_row *a, const struct report_row *b)
{
	int order = a->image == b->image ? 0 : strcmp(a->image, b->image);

	if (!order)
		order = OP_COMPARE(!a->rank.first, !b->rank.first);
	if (!order)
		order = OP_COMPARE(a->address, b->address);
	return order ? order : OP_COMPARE(a->number, b->number);
}

/* The largest caller and the largest callee are next to their symbol. */
static int by_place(const void *left, const void *right)
{
	const struct relative *a = left;
	const struct relative *b = right;
	int order = OP_COMPARE(b->relation == REPORT_CALLER, a->relation == REPORT_CALLER);

	if (!order)
		order = a->relation == REPORT_CALLER ? report_rank_compare(a->rank, b->rank)
						     : report_rank_compare(b->rank, a->rank);
	if (!order)
		order = OP_COMPARE(a->relation, b->relation);
	return order ? order : break_tie(a->row, b->row);
}

/* Unless it is below the threshold, which applies to its share of the list. */
static void add_row(struct nester *nester, struct report_row *parent,
		    const struct relative *relative, struct report_cell **next_cell)
{
	struct report_cell *cells = *next_cell;
	bool is_shown = false;

	for (size_t i = 0; i < relative->cell_count; i++) {
		cells[i] = relative->cells[i];
		cell_set_whole(&cells[i], nester->sums[cells[i].column]);
		is_shown |= cells[i].percent >= nester->options->threshold;
		if (nester->options->has_global_percent)
			cell_set_whole(&cells[i], nester->report->totals[cells[i].column].weight);
	}
	if (!is_shown)
		return;

	struct report_row *row = &parent->nested[parent->nested_count++];

	*row = *relative->row;
	row->cells = cells;
	row->cell_count = relative->cell_count;
	row->nested = NULL;
	row->nested_count = 0;
	row->relation = relative->relation;
	row->rank = relative->rank;
	row->parent = parent->number;
	*next_cell += row->cell_count;
}

static void add_list(struct nester *nester, struct report_row *parent, const struct relative *list,
		     const struct relative *end, struct report_cell **next_cell)
{
	for (const struct relative *relative = list; relative < end; relative++)
		for (size_t i = 0; i < relative->cell_count; i++)
			nester->sums[relative->cells[i].column] += relative->cells[i].weight;
	for (const struct relative *relative = list; relative < end; relative++)
		add_row(nester, parent, relative, next_cell);
	for (const struct relative *relative = list; relative < end; relative++)
		for (size_t i = 0; i < relative->cell_count; i++)
			nester->sums[relative->cells[i].column] = 0;
}

int callgraph_nest(struct callgraph *graph, struct report *report,
		   const struct report_options *options)
{
	OP_AUTO(nester_free)
	struct nester nester = { report, options,
				 .ends = calloc(report->all_rows.count + 1, sizeof(size_t)),
				 .sums = calloc(report->columns.count + 1, sizeof(uint64_t)) };

	cells_finish(&graph->cells);
	if (!nester.ends || !nester.sums || make_room(&nester, graph))
		return -ENOMEM;
	find_relatives(&nester, graph);

	struct relative *callers = nester.relatives;
	struct report_cell *next_cell = report->relative_cells;

	OP_FOR_EACH (row, &report->all_rows) {
		struct relative *end = nester.relatives + nester.ends[row->number];
		struct relative *callees = callers;

		qsort(callers, (size_t)(end - callers), sizeof(*callers), by_place);
		while (callees < end && callees->relation == REPORT_CALLER)
			callees++;
		row->nested = report->relatives + (callers - nester.relatives);
		add_list(&nester, row, callers, callees, &next_cell);
		add_list(&nester, row, callees, end, &next_cell);
		callers = end;
	}
	return 0;
}
