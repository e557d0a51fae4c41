#include "utils/profile/report.h"

#include <string.h>

#include "libop/base/cleanup.h"
#include "utils/profile/arcs.h"
#include "utils/profile/callgraph.h"
#include "utils/profile/waits.h"

struct row_key {
	const char *application;
	const char *image;
	const char *symbol;
	uint64_t offset;
	uint32_t parent;
	/* The number of a group, or of an image whose versions are separated; or a relation. */
	uint32_t variant;
};

struct cell_key {
	uint32_t row;
	uint32_t column;
};

/* The keys are numbered like the report's rows and cells. */
struct builder {
	struct report *report;
	struct namer *namer;
	const struct report_options *options;
	OP_SET(struct row_key) row_keys;
	OP_SET(struct cell_key) cell_keys;
	/* If not NULL: a report by fewer keys, outside whose rows nothing can be shown. */
	struct report *outline;
	bool *is_in_outline;
	/* The counter whose calls are being added. */
	uint32_t counter;
};

static void builder_free(struct builder *builder)
{
	op_set_free(&builder->row_keys);
	op_set_free(&builder->cell_keys);
	free(builder->is_in_outline);
}

void report_free(struct report *report)
{
	op_set_free(&report->columns);
	free(report->totals);
	groups_free(&report->groups);
	op_array_free(&report->all_rows);
	op_array_free(&report->all_cells);
}

static int find_column(struct builder *builder, uint32_t counter, const struct odb_count *count,
		       uint32_t *ret)
{
	const struct odb_context *who =
		&builder->report->profile->sum.contexts.items[count->context];
	const struct report_options *options = builder->options;
	bool by_event_only = options->view == REPORT_GROUPS;
	bool by_process = (who->separate & OP_SEPARATE_THREAD) && !options->merges_processes &&
			  !by_event_only;
	struct report_column column = {
		.counter = counter,
		.tgid = by_process ? who->tgid : ODB_NONE,
		.tid = by_process && !options->merges_threads ? who->tid : ODB_NONE,
		.cpu = options->merges_cpus || by_event_only ? ODB_NONE : who->cpu,
	};

	return op_set_intern(&builder->report->columns, &column, ret);
}

static int by_column(const void *left, const void *right)
{
	const struct report_column *a = left;
	const struct report_column *b = right;

	if (a->counter != b->counter)
		return OP_COMPARE(a->counter, b->counter);
	if (a->tgid != b->tgid)
		return OP_COMPARE(a->tgid, b->tgid);
	return a->tid != b->tid ? OP_COMPARE(a->tid, b->tid) : OP_COMPARE(a->cpu, b->cpu);
}

static int make_columns(struct builder *builder)
{
	struct report *report = builder->report;
	const struct odb_samples *sum = &report->profile->sum;
	uint32_t number;
	int last_kind = report->view == REPORT_CALLGRAPH ? ODB_ARCS : ODB_STACKS;

	for (uint32_t counter = 0; counter < sum->counters.count; counter++)
		for (int kind = ODB_STACKS; kind <= last_kind; kind++)
			OP_FOR_EACH (count, &sum->counters.items[counter].counts[kind])
				if (find_column(builder, counter, count, &number))
					return -ENOMEM;
	op_array_sort(&report->columns, by_column);
	op_set_forget_index(&report->columns.index);
	report->totals = calloc(report->columns.count + 1, sizeof(*report->totals));
	return report->totals ? 0 : -ENOMEM;
}

/* Add @count to the row of @key, and put that row's number in *ret. A new row starts as @row. */
static int add_to_row(struct builder *builder, const struct row_key *key, struct report_row row,
		      const struct report_cell *count, uint32_t *ret)
{
	struct report *report = builder->report;
	uint32_t cell;

	if (op_set_intern(&builder->row_keys, key, ret))
		return -ENOMEM;
	row.application = key->application;
	row.image = key->image;
	row.symbol = key->symbol;
	row.number = *ret;
	row.parent = key->parent;

	struct cell_key place = { *ret, count->column };

	if ((*ret == report->all_rows.count && !op_array_push(&report->all_rows, row)) ||
	    op_set_intern(&builder->cell_keys, &place, &cell) ||
	    (cell == report->all_cells.count &&
	     !op_array_push(&report->all_cells,
			    (struct report_cell){ .row = place.row, .column = place.column })))
		return -ENOMEM;
	report->all_cells.items[cell].samples += count->samples;
	report->all_cells.items[cell].weight += count->weight;
	report->all_cells.items[cell].measure.sum += count->measure.sum;
	report->all_cells.items[cell].measure.samples += count->measure.samples;
	return 0;
}

static int add_to_group(struct builder *builder, const struct odb_count *count,
			const struct report_cell *cell)
{
	struct row_key key = { .parent = ODB_NONE };
	uint32_t number;

	if (builder->outline) {
		if (groups_find(&builder->outline->groups, count, &number))
			return -ENOMEM;
		if (!builder->is_in_outline[number])
			return 0;
	}
	if (groups_find(&builder->report->groups, count, &key.variant))
		return -ENOMEM;
	return add_to_row(builder, &key, (struct report_row){ 0 }, cell, &number);
}

static bool has_own_rows(const struct report_options *options, const struct code_place *place)
{
	return options->separates_versions && place->is_in_binary &&
	       (place->precision == CODE_EXACT || !options->separates_inexact);
}

/* Puts the number of the top-level row in *ret. */
static int add_to_image(struct builder *builder, const struct odb_count *count,
			const struct report_cell *cell, uint32_t *ret)
{
	struct report *report = builder->report;
	const struct odb_samples *sum = &report->profile->sum;
	bool is_by_place = report->view == REPORT_SYMBOLS || report->view == REPORT_DETAILS;
	uint32_t frame =
		is_by_place ? waits_frame(sum, count->node) : sum->nodes.items[count->node].frame;
	uint32_t image = sum->frames.items[frame].image;
	uint32_t application = profile_application(report->profile, sum, count->context, image);
	struct row_key nested = { .application = namer_image(builder->namer, application),
				  .image = namer_image(builder->namer, image) };
	struct row_key top = { .application = nested.application, .parent = ODB_NONE };
	struct report_row top_row = { 0 };
	struct report_row nested_row = { 0 };
	uint32_t row;

	if (report->view != REPORT_SUMMARY) {
		const struct frame_name *name = namer_frame(builder->namer, frame);

		if (!name)
			return -ENOMEM;

		const struct code_place *place = &name->place;
		/* A JIT compiles one function to many places. */
		bool is_generated =
			place->function && sum->images.items[image].kind == ODB_IMAGE_ANON;

		top.image = nested.image;
		top.symbol = nested.symbol = namer_row_symbol(builder->namer, name);
		top.offset = place->is_in_bare_image || is_generated ? 0 : place->function_offset;
		top.variant = has_own_rows(builder->options, place) ? image : ODB_NONE;
		top_row.address = place->is_in_bare_image ? 0 : place->function_address;
		/* Not the address itself, which for the kernel differs from boot to boot. */
		nested.offset = place->function_offset + place->address - place->function_address;
		nested_row.address = place->address;
		top_row.frame = nested_row.frame = name;
		top_row.has_no_address = place->precision == CODE_FOLDED;
		nested_row.has_no_address = place->precision != CODE_EXACT;
		if (nested_row.has_no_address)
			nested.offset = UINT64_MAX;
	}
	if (add_to_row(builder, &top, top_row, cell, &row))
		return -ENOMEM;
	/* Only an exact frame leads to the function's source. */
	if (top_row.frame && top_row.frame->place.binary &&
	    !report->all_rows.items[row].frame->place.binary) {
		report->all_rows.items[row].frame = top_row.frame;
		report->all_rows.items[row].address = top_row.address;
	}
	report->has_several_applications |=
		top.application != report->all_rows.items[0].application;
	report->has_dependent_images |= nested.image != top.application;
	report->all_rows.items[row].has_dependents |= nested.image != top.application;
	*ret = nested.parent = row;
	return report->view == REPORT_SYMBOLS || report->view == REPORT_CALLGRAPH
		       ? 0
		       : add_to_row(builder, &nested, nested_row, cell, &row);
}

static int add_count(struct builder *builder, uint32_t counter, const struct odb_count *count)
{
	struct report *report = builder->report;
	struct report_cell cell = { .samples = count->samples, .weight = count->weight };
	uint32_t row;

	if (find_column(builder, counter, count, &cell.column))
		return -ENOMEM;

	struct report_cell *total = &report->totals[cell.column];

	total->samples += count->samples;
	total->weight += count->weight;
	if (report->profile->query.details) {
		cell.measure = details_measure(report->profile, count);
		total->measure.samples += cell.measure.samples;
		total->samples = report->profile->events.items[counter].samples;
		total->weight = report->profile->events.items[counter].weight;
	}
	return report->view == REPORT_GROUPS ? add_to_group(builder, count, &cell)
					     : add_to_image(builder, count, &cell, &row);
}

/* Add @cell to the copy of the row @other that is nested in @parent. */
static int add_relative(struct builder *builder, uint32_t parent, uint32_t other,
			enum report_relation relation, struct report_cell cell)
{
	struct report_row row = builder->report->all_rows.items[other];
	struct row_key key = { row.application, row.image, row.symbol, other, parent, relation };
	uint32_t number;

	row.relation = relation;
	return add_to_row(builder, &key, row, &cell, &number);
}

static int add_arc(void *context, const struct arc *arc)
{
	struct builder *builder = context;
	struct odb_count from = { .context = arc->callee.context, .node = arc->caller };
	struct report_cell call = { .samples = arc->callee.samples, .weight = arc->callee.weight };
	uint32_t caller;
	uint32_t callee;

	if (find_column(builder, builder->counter, &from, &call.column))
		return -ENOMEM;

	struct report_cell gain =
		arc->is_leaf ? call : (struct report_cell){ .column = call.column };
	struct report_cell loss = { .column = call.column,
				    .samples = 0 - gain.samples,
				    .weight = 0 - gain.weight };

	if (add_to_image(builder, &from, &loss, &caller) ||
	    add_to_image(builder, &arc->callee, &gain, &callee) ||
	    add_relative(builder, callee, caller, REPORT_CALLER, call))
		return -ENOMEM;
	return add_relative(builder, caller, callee, REPORT_CALLEE, call);
}

static int add_calls(struct builder *builder)
{
	struct report *report = builder->report;

	for (; builder->counter < report->profile->sum.counters.count; builder->counter++)
		if (arcs_find(report->profile, builder->counter, add_arc, builder))
			return -ENOMEM;
	for (size_t i = 0, count = report->all_cells.count; i < count; i++) {
		struct report_cell cell = report->all_cells.items[i];

		if (report->all_rows.items[cell.row].parent == ODB_NONE &&
		    add_relative(builder, cell.row, cell.row, REPORT_SELF, cell))
			return -ENOMEM;
	}
	return 0;
}

static int by_row_and_column(const void *left, const void *right)
{
	const struct report_cell *a = left;
	const struct report_cell *b = right;

	return a->row != b->row ? OP_COMPARE(a->row, b->row) : OP_COMPARE(a->column, b->column);
}

struct report_cell report_cell(const struct report_row *row, uint32_t column)
{
	struct report_cell key = { .row = row->number, .column = column };
	const struct report_cell *cell =
		bsearch(&key, row->cells, row->cell_count, sizeof(key), by_row_and_column);

	return cell ? *cell : key;
}

uint64_t report_count(const struct report *report, uint32_t column, struct report_cell cell)
{
	return waits_or_samples(report->profile, report->columns.items[column].counter,
				(struct amount){ cell.samples, cell.weight });
}

static void attach_cells(struct builder *builder)
{
	struct report *report = builder->report;
	struct report_row *rows = report->all_rows.items;

	/* With one column, cells were made in the order of their rows. */
	if (report->columns.count > 1)
		op_array_sort(&report->all_cells, by_row_and_column);
	OP_FOR_EACH (cell, &report->all_cells) {
		struct report_row *row = &rows[cell->row];
		/* A parent comes before its nested rows, so it has its cells by now. */
		uint64_t whole = row->parent == ODB_NONE || builder->options->has_global_percent
					 ? report->totals[cell->column].weight
					 : report_cell(&rows[row->parent], cell->column).weight;

		cell->percent = whole ? 100.0 * (double)cell->weight / (double)whole : 0;
		if (!row->cell_count++)
			row->cells = cell;
		if (!cell->column)
			row->rank.first = cell->weight;
		if (report_is_wait(report, cell->column))
			row->rank.waited += cell->weight;
	}
}

static void apply_threshold(struct report *report, double threshold)
{
	size_t kept = 0;

	OP_FOR_EACH (row, &report->all_rows) {
		bool is_address = report->view == REPORT_DETAILS && row->parent != ODB_NONE;
		size_t cell = 0;

		while (cell < row->cell_count && row->cells[cell].percent < threshold)
			cell++;
		if (cell < row->cell_count || is_address)
			report->all_rows.items[kept++] = *row;
	}
	report->all_rows.count = kept;
}

static int compare_names(const char *a, const char *b)
{
	return a && b && a != b ? strcmp(a, b) : 0;
}

/* Nested rows come together by parent, and the top-level ones last. */
static int by_display_order(const void *left, const void *right)
{
	const struct report_row *a = left;
	const struct report_row *b = right;
	bool are_addresses = a->parent != ODB_NONE && a->symbol;
	int order = OP_COMPARE(a->parent, b->parent);

	if (!order && !are_addresses)
		order = report_rank_compare(b->rank, a->rank);
	if (!order && a->group)
		order = group_compare(a->group, b->group);
	if (!order)
		order = compare_names(a->image, b->image);
	if (!order)
		order = compare_names(a->application, b->application);
	if (!order)
		order = compare_names(a->symbol, b->symbol);
	if (!order)
		order = OP_COMPARE(a->has_no_address, b->has_no_address);
	return order ? order : OP_COMPARE(a->address, b->address);
}

static int nest_rows(struct report *report, size_t numbers)
{
	OP_AUTO(op_freep) struct report_row **by_number = calloc(numbers + 1, sizeof(void *));

	if (!by_number)
		return -ENOMEM;
	op_array_sort(&report->all_rows, by_display_order);
	OP_FOR_EACH (row, &report->all_rows)
		by_number[row->number] = row;
	OP_FOR_EACH (row, &report->all_rows) {
		if (row->parent == ODB_NONE) {
			if (!report->row_count++)
				report->rows = row;
		} else if (by_number[row->parent] && !by_number[row->parent]->nested_count++) {
			by_number[row->parent]->nested = row;
		}
	}
	return 0;
}

static int find_lines(struct report *report, struct namer *namer)
{
	for (struct report_row *row = report->rows; row < report->rows + report->row_count; row++) {
		if (namer_function_line(namer, &row->frame->place, &row->source))
			return -ENOMEM;
		for (size_t i = 0; i < row->nested_count; i++)
			if ((row->nested[i].relation ? namer_function_line : namer_line)(
				    namer, &row->nested[i].frame->place, &row->nested[i].source))
				return -ENOMEM;
	}
	return 0;
}

static int fill(struct builder *builder)
{
	struct report *report = builder->report;
	const struct odb_samples *sum = &report->profile->sum;

	report->view = builder->options->view;
	report->groups =
		(struct groups){ builder->options->keys, report->profile, .namer = builder->namer };
	if (make_columns(builder))
		return -ENOMEM;
	for (uint32_t counter = 0; counter < sum->counters.count; counter++)
		OP_FOR_EACH (count, &sum->counters.items[counter].counts[ODB_STACKS])
			if (add_count(builder, counter, count))
				return -ENOMEM;
	if (report->view == REPORT_CALLGRAPH && add_calls(builder))
		return -ENOMEM;
	/* Groups and their rows are numbered alike. */
	for (size_t i = 0; i < report->groups.all.count; i++)
		report->all_rows.items[i].group = &report->groups.all.items[i];
	attach_cells(builder);
	if (report->view == REPORT_CALLGRAPH)
		return nest_rows(report, builder->row_keys.count)
			       ? -ENOMEM
			       : callgraph_arrange(report, builder->options);
	apply_threshold(report, builder->options->threshold);
	return nest_rows(report, builder->row_keys.count);
}

/* No line has more samples than the symbol or image that it is listed under, so those below the
 * threshold need no debug information. */
static int make_outline(struct builder *builder, struct report *outline)
{
	struct report_options options = *builder->options;
	OP_AUTO(builder_free)
	struct builder outliner = { outline, builder->namer, .options = &options };

	options.keys = group_keys_without_source(&options.keys);
	if (options.threshold <= 0 || !options.keys.count ||
	    options.keys.count == builder->options->keys.count)
		return 0;
	if (fill(&outliner))
		return -ENOMEM;
	builder->outline = outline;
	builder->is_in_outline = calloc(outline->groups.all.count + 1, sizeof(bool));
	if (!builder->is_in_outline)
		return -ENOMEM;
	OP_FOR_EACH (row, &outline->all_rows)
		builder->is_in_outline[row->number] = true;
	return 0;
}

int report_build(struct report *report, const struct profile *profile, struct namer *namer,
		 const struct report_options *options)
{
	OP_AUTO(report_free) struct report outline = { .profile = profile };
	OP_AUTO(builder_free) struct builder builder = { report, namer, .options = options };

	report->profile = profile;
	if (make_outline(&builder, &outline) || fill(&builder))
		return -ENOMEM;
	return options->has_lines && report->rows ? find_lines(report, namer) : 0;
}
