#include "utils/profile/report.h"

#include <string.h>

#include "libop/base/cleanup.h"

struct row_key {
	const char *application;
	const char *image;
	const char *symbol;
	uint64_t offset;
	uint64_t parent;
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
	uint64_t *column_weights;
};

static void builder_free(struct builder *builder)
{
	op_set_free(&builder->row_keys);
	op_set_free(&builder->cell_keys);
	free(builder->column_weights);
}

void report_free(struct report *report)
{
	op_set_free(&report->columns);
	op_array_free(&report->all_rows);
	op_array_free(&report->all_cells);
}

static int find_column(struct builder *builder, uint32_t counter, const struct odb_count *count,
		       uint32_t *ret)
{
	const struct odb_context *who =
		&builder->report->profile->sum.contexts.items[count->context];
	const struct report_options *options = builder->options;
	bool by_process = (who->separate & OP_SEPARATE_THREAD) && !options->merges_processes;
	struct report_column column = {
		.counter = counter,
		.tgid = by_process ? who->tgid : ODB_NONE,
		.tid = by_process && !options->merges_threads ? who->tid : ODB_NONE,
		.cpu = options->merges_cpus ? ODB_NONE : who->cpu,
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

	for (uint32_t counter = 0; counter < sum->counters.count; counter++)
		OP_FOR_EACH (count, &sum->counters.items[counter].counts[ODB_STACKS])
			if (find_column(builder, counter, count, &number))
				return -ENOMEM;
	op_array_sort(&report->columns, by_column);
	op_set_forget_index(&report->columns.index);
	builder->column_weights = calloc(report->columns.count + 1, sizeof(uint64_t));
	return builder->column_weights ? 0 : -ENOMEM;
}

/* Add @count to the row of @key, and put that row's number in *ret. */
static int add_to_row(struct builder *builder, const struct row_key *key, uint64_t address,
		      const struct report_cell *count, uint32_t *ret)
{
	struct report *report = builder->report;
	uint32_t cell;

	if (op_set_intern(&builder->row_keys, key, ret))
		return -ENOMEM;

	struct report_row row = {
		key->application, key->image,	  key->symbol,
		address,	  .number = *ret, .parent = (uint32_t)key->parent
	};
	struct cell_key place = { *ret, count->column };

	if ((*ret == report->all_rows.count && !op_array_push(&report->all_rows, row)) ||
	    op_set_intern(&builder->cell_keys, &place, &cell) ||
	    (cell == report->all_cells.count &&
	     !op_array_push(&report->all_cells,
			    (struct report_cell){ .row = place.row, .column = place.column })))
		return -ENOMEM;
	report->all_cells.items[cell].samples += count->samples;
	report->all_cells.items[cell].weight += count->weight;
	return 0;
}

static int add_count(struct builder *builder, uint32_t counter, const struct odb_count *count)
{
	struct report *report = builder->report;
	const struct odb_samples *sum = &report->profile->sum;
	const struct odb_frame *frame = odb_samples_leaf(sum, count->node);
	uint32_t application =
		profile_application(report->profile, sum, count->context, frame->image);
	struct row_key nested = { .application = namer_image(builder->namer, application),
				  .image = namer_image(builder->namer, frame->image) };
	struct row_key top = { .application = nested.application, .parent = ODB_NONE };
	struct report_cell cell = { .samples = count->samples, .weight = count->weight };
	uint64_t top_address = 0;
	uint64_t address = 0;
	uint32_t row;

	if (find_column(builder, counter, count, &cell.column))
		return -ENOMEM;
	builder->column_weights[cell.column] += count->weight;
	if (report->view != REPORT_SUMMARY) {
		const struct frame_name *name =
			namer_frame(builder->namer, sum->nodes.items[count->node].frame);

		if (!name)
			return -ENOMEM;
		/* An image without symbols is one row under its own name. */
		top.image = nested.image;
		top.symbol = nested.symbol = name->is_in_bare_image ? top.image : name->symbol;
		top.offset = name->is_in_bare_image ? 0 : name->symbol_offset;
		top_address = name->is_in_bare_image ? 0 : name->symbol_address;
		nested.offset = frame->offset;
		address = name->address;
	}
	if (add_to_row(builder, &top, top_address, &cell, &row))
		return -ENOMEM;
	report->has_several_applications |=
		top.application != report->all_rows.items[0].application;
	report->has_dependent_images |= nested.image != top.application;
	report->all_rows.items[row].has_dependents |= nested.image != top.application;
	nested.parent = row;
	return report->view == REPORT_SYMBOLS ? 0
					      : add_to_row(builder, &nested, address, &cell, &row);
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

static void attach_cells(struct builder *builder)
{
	struct report *report = builder->report;
	struct report_row *rows = report->all_rows.items;

	op_array_sort(&report->all_cells, by_row_and_column);
	OP_FOR_EACH (cell, &report->all_cells) {
		struct report_row *row = &rows[cell->row];
		/* A parent comes before its nested rows, so it has its cells by now. */
		uint64_t whole = row->parent == ODB_NONE || builder->options->has_global_percent
					 ? builder->column_weights[cell->column]
					 : report_cell(&rows[row->parent], cell->column).weight;

		cell->percent = whole ? 100.0 * (double)cell->weight / (double)whole : 0;
		if (!row->cell_count++)
			row->cells = cell;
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
		order = OP_COMPARE(report_cell(b, 0).weight, report_cell(a, 0).weight);
	if (!order)
		order = compare_names(a->image, b->image);
	if (!order)
		order = compare_names(a->application, b->application);
	if (!order)
		order = compare_names(a->symbol, b->symbol);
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

int report_build(struct report *report, const struct profile *profile, struct namer *namer,
		 const struct report_options *options)
{
	OP_AUTO(builder_free)
	struct builder builder = { report, namer, options, .column_weights = NULL };

	report->profile = profile;
	report->view = options->view;
	if (make_columns(&builder))
		return -ENOMEM;
	for (uint32_t counter = 0; counter < profile->sum.counters.count; counter++)
		OP_FOR_EACH (count, &profile->sum.counters.items[counter].counts[ODB_STACKS])
			if (add_count(&builder, counter, count))
				return -ENOMEM;
	attach_cells(&builder);
	apply_threshold(report, options->threshold);
	return nest_rows(report, builder.row_keys.count);
}
