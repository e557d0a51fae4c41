#include "utils/profile/callgraph.h"

#include "libop/base/cleanup.h"
#include "utils/profile/arcs.h"

/* The numbers of two top-level rows. */
struct call {
	uint32_t caller;
	uint32_t callee;
};

/* A nested row in the making, and far cheaper to sort. */
struct relative {
	struct report_row *row;
	const struct report_cell *cells;
	struct report_rank rank;
	uint32_t cell_count;
	enum report_relation relation;
};

/* A call as one of its ends sees it. */
struct link {
	uint32_t other;
	uint32_t first_cell;
};

struct callgraph {
	const struct report_options *options;
	OP_SET(struct call) calls;
	/* Their rows are the numbers of the calls. */
	struct cells cells;

	/* By number. */
	struct report_row **rows;
	/* Each row has a list of callers and one of callees. List i ends at ends[i + 1]. */
	struct link *links;
	uint32_t *ends;

	/* For the row that is being expanded. The sums are by column, of the list at hand. */
	OP_ARRAY(struct relative) relatives;
	uint64_t *sums;
};

int callgraph_create(struct report *report, const struct report_options *options)
{
	report->graph = calloc(1, sizeof(*report->graph));
	if (!report->graph)
		return -ENOMEM;
	report->graph->options = options;
	return 0;
}

void callgraph_destroy(struct callgraph *graph)
{
	if (!graph)
		return;
	op_set_free(&graph->calls);
	cells_free(&graph->cells);
	free(graph->rows);
	free(graph->links);
	free(graph->ends);
	op_array_free(&graph->relatives);
	free(graph->sums);
	free(graph);
}

/* What a frame was last found to be. Stacks have each frame many times, and mostly it makes the
 * same call, so few arcs need a lookup. */
struct site {
	uint32_t context;
	uint32_t row;
	uint32_t column;
	/* The row that it called, and the graph's cell for that. */
	uint32_t callee;
	uint32_t cell;
};

/* An arc, by its frames. */
struct step {
	uint32_t context;
	uint32_t from;
	uint32_t to;
	bool is_leaf;
	struct amount amount;
};

/* Arcs land all over the tables. In batches, their cache misses overlap. */
enum { BATCH = 256 };

struct adder {
	struct report *report;
	callgraph_locate_fn *locate;
	void *locator;
	/* By frame; all ODB_NONE at first. */
	struct site *sites;
	size_t step_count;
	struct step steps[BATCH];
};

static int learn_site(struct adder *adder, uint32_t context, uint32_t frame)
{
	struct cell_key place;

	if (adder->locate(adder->locator, context, frame, &place))
		return -ENOMEM;
	adder->sites[frame] = (struct site){ context, place.row, place.column, ODB_NONE, ODB_NONE };
	return 0;
}

/* Count @amount in the callee rather than the caller. Even with none, both get their cell. */
static int move_samples(struct adder *adder, struct call call, uint32_t column,
			struct amount amount)
{
	struct cells *cells = &adder->report->cells;
	struct report_cell gain = { call.callee, column, .samples = amount.samples,
				    .weight = amount.weight };
	struct report_cell loss = { call.caller, column, .samples = 0 - amount.samples,
				    .weight = 0 - amount.weight };

	return cells_add(cells, &loss) ? -ENOMEM : cells_add(cells, &gain);
}

static int learn_call(struct adder *adder, struct site *site, uint32_t callee)
{
	struct callgraph *graph = adder->report->graph;
	struct call call = { site->row, callee };
	struct cell_key key = { .column = site->column };
	size_t known = graph->cells.all.count;

	site->callee = callee;
	if (op_set_intern(&graph->calls, &call, &key.row) ||
	    cells_find(&graph->cells, key, &site->cell))
		return -ENOMEM;
	/* A row starts with one cell, which may be all that it can have. */
	if (site->cell < known || adder->report->columns.count == 1)
		return 0;
	return move_samples(adder, call, site->column, (struct amount){ 0 });
}

/* Puts the number of the graph's cell in *ret. */
static int find_cell(struct adder *adder, const struct step *step, uint32_t *ret)
{
	struct site *site = &adder->sites[step->from];
	const struct site *callee = &adder->sites[step->to];

	if ((site->context != step->context && learn_site(adder, step->context, step->from)) ||
	    (callee->context != step->context && learn_site(adder, step->context, step->to)) ||
	    (site->callee != callee->row && learn_call(adder, site, callee->row)))
		return -ENOMEM;
	*ret = site->cell;
	return step->is_leaf ? move_samples(adder, (struct call){ site->row, callee->row },
					    site->column, step->amount)
			     : 0;
}

static int add_batch(struct adder *adder)
{
	const struct cells *cells = &adder->report->graph->cells;
	size_t count = adder->step_count;
	uint32_t numbers[BATCH];

	adder->step_count = 0;
	for (size_t i = 0; i < count; i++)
		if (find_cell(adder, &adder->steps[i], &numbers[i]))
			return -ENOMEM;
	for (size_t i = 0; i < count; i++) {
		cells->all.items[numbers[i]].samples += adder->steps[i].amount.samples;
		cells->all.items[numbers[i]].weight += adder->steps[i].amount.weight;
	}
	return 0;
}

static int add_arc(void *context, const struct arc *arc)
{
	struct adder *adder = context;
	const struct odb_node *nodes = adder->report->profile->sum.nodes.items;
	struct step *step = &adder->steps[adder->step_count++];

	*step = (struct step){ arc->callee.context, nodes[arc->caller].frame,
			       nodes[arc->callee.node].frame, arc->is_leaf,
			       amount_of(&arc->callee) };
	__builtin_prefetch(&adder->sites[step->from]);
	__builtin_prefetch(&adder->sites[step->to]);
	return adder->step_count == BATCH ? add_batch(adder) : 0;
}

int callgraph_add(struct report *report, uint32_t counter, callgraph_locate_fn *locate,
		  void *locator)
{
	size_t count = report->profile->sum.frames.count;
	OP_AUTO(op_freep) struct site *sites = reallocarray(NULL, count + 1, sizeof(*sites));

	if (!sites)
		return -ENOMEM;
	memset(sites, 0xff, count * sizeof(*sites));

	struct adder adder = { report, locate, locator, .sites = sites };

	return arcs_find(report->profile, counter, add_arc, &adder) ? -ENOMEM : add_batch(&adder);
}

static size_t list_of(uint32_t row, enum report_relation relation)
{
	return 2 * (size_t)row + (relation == REPORT_CALLEE);
}

/* A counting sort, which moves each of the ends up from the start of its list. */
static void link_calls(struct callgraph *graph, size_t lists)
{
	const struct report_cell *cells = graph->cells.all.items;
	uint32_t *next = graph->ends + 1;

	OP_FOR_EACH (call, &graph->calls) {
		next[list_of(call->callee, REPORT_CALLER) + 1]++;
		next[list_of(call->caller, REPORT_CALLEE) + 1]++;
	}
	for (size_t list = 1; list < lists; list++)
		next[list] += next[list - 1];
	for (uint32_t i = 0; i < graph->cells.all.count; i++) {
		struct call call = graph->calls.items[cells[i].row];

		if (i && cells[i].row == cells[i - 1].row)
			continue;
		graph->links[next[list_of(call.callee, REPORT_CALLER)]++] =
			(struct link){ call.caller, i };
		graph->links[next[list_of(call.caller, REPORT_CALLEE)]++] =
			(struct link){ call.callee, i };
	}
}

int callgraph_finish(struct report *report)
{
	struct callgraph *graph = report->graph;
	size_t lists = 2 * report->all_rows.count;

	graph->rows = calloc(report->all_rows.count + 1, sizeof(void *));
	graph->links = calloc(2 * graph->calls.count + 1, sizeof(*graph->links));
	graph->ends = calloc(lists + 2, sizeof(*graph->ends));
	graph->sums = calloc(report->columns.count + 1, sizeof(*graph->sums));
	if (!graph->rows || !graph->links || !graph->ends || !graph->sums)
		return -ENOMEM;
	OP_FOR_EACH (row, &report->all_rows)
		graph->rows[row->number] = row;
	cells_finish(&graph->cells);
	link_calls(graph, lists);
	return 0;
}

/* Start to fetch all that its row will be made and printed from. */
static void expect_link(const struct callgraph *graph, struct link link)
{
	const struct report_row *other = graph->rows[link.other];

	__builtin_prefetch(&graph->cells.all.items[link.first_cell]);
	__builtin_prefetch(&other->cells);
	__builtin_prefetch(&other->parent);
	__builtin_prefetch(other->symbol);
}

static int find_relatives(const struct report *report, const struct report_row *row,
			  enum report_relation relation)
{
	struct callgraph *graph = report->graph;
	size_t list = list_of(row->number, relation);

	for (uint32_t i = graph->ends[list]; i < graph->ends[list + 1]; i++)
		expect_link(graph, graph->links[i]);
	for (uint32_t i = graph->ends[list]; i < graph->ends[list + 1]; i++) {
		const struct report_cell *cell =
			&graph->cells.all.items[graph->links[i].first_cell];
		const struct report_cell *end = graph->cells.all.items + graph->cells.all.count;
		struct relative relative = { graph->rows[graph->links[i].other], cell,
					     .relation = relation };

		for (; cell < end && cell->row == relative.cells->row; cell++) {
			relative.cell_count++;
			report_rank_add(report, &relative.rank, cell);
		}
		if (!op_array_push(&graph->relatives, relative))
			return -ENOMEM;
	}
	return 0;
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
	int order = a->relation == REPORT_CALLER ? report_rank_compare(a->rank, b->rank)
						 : report_rank_compare(b->rank, a->rank);

	if (!order)
		order = OP_COMPARE(a->relation, b->relation);
	return order ? order : break_tie(a->row, b->row);
}

/* Unless it is below the threshold, which applies to its share of the list. */
static int add_row(struct report *report, struct report_row *parent,
		   const struct relative *relative, struct report_cell **next_cell)
{
	const struct callgraph *graph = report->graph;
	struct report_cell *cells = *next_cell;
	bool is_shown = false;

	for (size_t i = 0; i < relative->cell_count; i++) {
		cells[i] = relative->cells[i];
		cell_set_whole(&cells[i], graph->sums[cells[i].column]);
		is_shown |= cells[i].percent >= graph->options->threshold;
		if (graph->options->has_global_percent)
			cell_set_whole(&cells[i], report->totals[cells[i].column].weight);
	}
	if (!is_shown)
		return 0;
	if (graph->options->has_lines && report_find_source(report, relative->row))
		return -ENOMEM;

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
	return 0;
}

static int add_list(struct report *report, struct report_row *parent, struct relative *list,
		    size_t count, struct report_cell **next_cell)
{
	uint64_t *sums = report->graph->sums;
	int err = 0;

	if (count > 1)
		qsort(list, count, sizeof(*list), by_place);
	for (const struct relative *relative = list; relative < list + count; relative++)
		for (size_t i = 0; i < relative->cell_count; i++)
			sums[relative->cells[i].column] += relative->cells[i].weight;
	for (size_t i = 0; !err && i < count; i++)
		err = add_row(report, parent, &list[i], next_cell);
	for (const struct relative *relative = list; relative < list + count; relative++)
		for (size_t i = 0; i < relative->cell_count; i++)
			sums[relative->cells[i].column] = 0;
	return err;
}

int callgraph_expand(struct report *report, struct report_row *row)
{
	struct callgraph *graph = report->graph;
	struct relative self = { row, row->cells, row->rank, (uint32_t)row->cell_count,
				 REPORT_SELF };
	size_t cell_count = 0;

	graph->relatives.count = 0;
	if (find_relatives(report, row, REPORT_CALLER))
		return -ENOMEM;

	size_t callers = graph->relatives.count;

	if (find_relatives(report, row, REPORT_CALLEE) || !op_array_push(&graph->relatives, self))
		return -ENOMEM;

	size_t count = graph->relatives.count;

	OP_FOR_EACH (relative, &graph->relatives)
		cell_count += relative->cell_count;
	/* The cells are behind the rows. */
	row->nested = malloc(count * sizeof(*row) + cell_count * sizeof(*row->cells));
	if (!row->nested)
		return -ENOMEM;

	struct report_cell *next_cell = (struct report_cell *)(row->nested + count);

	if (add_list(report, row, graph->relatives.items, callers, &next_cell))
		return -ENOMEM;
	return add_list(report, row, graph->relatives.items + callers, count - callers, &next_cell);
}

void callgraph_collapse(struct report_row *row)
{
	free(row->nested);
	row->nested = NULL;
	row->nested_count = 0;
}
