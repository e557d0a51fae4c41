#include "utils/profile/report.h"

#include <string.h>

#include "libop/base/cleanup.h"
#include "utils/profile/callgraph.h"
#include "utils/profile/stand_ins.h"
#include "utils/profile/waits.h"

struct row_key {
	const char *application;
	const char *image;
	const char *symbol;
	uint64_t offset;
	uint32_t parent;
	/* The number of a group, or of an image whose versions are separated. */
	uint32_t variant;
};

/* The top-level row that a frame was last found in, which spares most lookups. */
struct known_frame {
	uint32_t application;
	uint32_t row_plus_one;
};

struct builder {
	struct report *report;
	struct namer *namer;
	const struct report_options *options;
	/* Numbered like the report's rows. */
	OP_SET(struct row_key) row_keys;
	struct known_frame *frames;
	/* By column. */
	const char **first_applications;
	/* In a call graph. */
	uint32_t *stand_ins;
	/* If not NULL: a report by fewer keys, outside whose rows nothing can be shown. */
	struct report *outline;
	bool *is_in_outline;
	/* The counter that is being added, and the column of its latest context. */
	uint32_t counter;
	uint32_t context;
	uint32_t column;
};

static void builder_free(struct builder *builder)
{
	op_set_free(&builder->row_keys);
	free(builder->frames);
	free(builder->first_applications);
	free(builder->stand_ins);
	free(builder->is_in_outline);
}

void report_free(struct report *report)
{
	for (size_t i = 0; report->graph && i < report->row_count; i++)
		callgraph_collapse(&report->rows[i]);
	callgraph_destroy(report->graph);
	op_set_free(&report->columns);
	free(report->totals);
	groups_free(&report->groups);
	op_array_free(&report->all_rows);
	cells_free(&report->cells);
}

static void begin_counter(struct builder *builder, uint32_t counter)
{
	builder->counter = counter;
	builder->context = ODB_NONE;
}

/* Sets the builder's column. */
static int find_column(struct builder *builder, uint32_t context)
{
	if (context == builder->context)
		return 0;

	const struct odb_context *who = &builder->report->profile->sum.contexts.items[context];
	const struct report_options *options = builder->options;
	bool by_event_only = options->view == REPORT_GROUPS;
	bool by_process = (who->separate & OP_SEPARATE_THREAD) && !options->merges_processes &&
			  !by_event_only;
	struct report_column column = {
		.counter = builder->counter,
		.tgid = by_process ? who->tgid : ODB_NONE,
		.tid = by_process && !options->merges_threads ? who->tid : ODB_NONE,
		.cpu = options->merges_cpus || by_event_only ? ODB_NONE : who->cpu,
	};

	builder->context = context;
	return op_set_intern(&builder->report->columns, &column, &builder->column);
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

static int add_columns(struct builder *builder, const odb_counts *counts)
{
	OP_FOR_EACH (count, counts)
		if (find_column(builder, count->context))
			return -ENOMEM;
	return 0;
}

/* Whether the samples outside the chosen symbols keep their columns. Calls are counted from them.
 */
static bool counts_unlisted(const struct report *report)
{
	return report->view == REPORT_CALLGRAPH ||
	       (report->view != REPORT_GROUPS && profile_is_of_oprofile(report->profile));
}

static int make_columns(struct builder *builder)
{
	struct report *report = builder->report;
	const struct profile *profile = report->profile;

	for (uint32_t counter = 0; counter < profile->sum.counters.count; counter++) {
		const odb_counts *counts = profile->sum.counters.items[counter].counts;

		begin_counter(builder, counter);
		if (add_columns(builder, &counts[ODB_STACKS]) ||
		    (report->view == REPORT_CALLGRAPH && add_columns(builder, &counts[ODB_ARCS])) ||
		    (counts_unlisted(report) &&
		     add_columns(builder, &profile->events.items[counter].unlisted)))
			return -ENOMEM;
	}
	op_array_sort(&report->columns, by_column);
	op_set_forget_index(&report->columns.index);
	report->totals = calloc(report->columns.count + 1, sizeof(*report->totals));
	builder->first_applications = calloc(report->columns.count + 1, sizeof(const char *));
	return report->totals && builder->first_applications ? 0 : -ENOMEM;
}

/* Put the number of the row of @key in *ret. A new row starts as @row, with an empty cell in the
 * builder's column. */
static int find_row(struct builder *builder, const struct row_key *key, struct report_row row,
		    uint32_t *ret)
{
	struct report *report = builder->report;
	uint32_t cell;

	if (op_set_intern(&builder->row_keys, key, ret))
		return -ENOMEM;
	if (*ret < report->all_rows.count)
		return 0;
	row.application = key->application;
	row.image = key->image;
	row.symbol = key->symbol;
	row.number = *ret;
	row.parent = key->parent;
	if (!op_array_push(&report->all_rows, row))
		return -ENOMEM;
	return cells_find(&report->cells, (struct cell_key){ *ret, builder->column }, &cell);
}

static int add_to_group(struct builder *builder, const struct odb_count *count,
			struct report_cell *cell)
{
	struct row_key key = { .parent = ODB_NONE };
	uint32_t number;

	if (builder->outline) {
		if (groups_find(&builder->outline->groups, count, &number))
			return -ENOMEM;
		if (!builder->is_in_outline[number])
			return 0;
	}
	if (groups_find(&builder->report->groups, count, &key.variant) ||
	    find_row(builder, &key, (struct report_row){ 0 }, &cell->row))
		return -ENOMEM;
	return cells_add(&builder->report->cells, cell);
}

static bool has_own_rows(const struct report_options *options, const struct code_place *place)
{
	return options->separates_versions && place->is_in_binary &&
	       (place->precision == CODE_EXACT || !options->separates_inexact);
}

/* OProfile names applications only if a column has several, which one of a thread seldom has. */
static void note_application(struct builder *builder, const char *application)
{
	bool by_column = profile_is_of_oprofile(builder->report->profile);
	const char **first = &builder->first_applications[by_column ? builder->column : 0];

	if (!*first)
		*first = application;
	builder->report->has_several_applications |= application != *first;
}

static int find_symbol(struct builder *builder, uint32_t frame, struct row_key *key, uint32_t *ret)
{
	const struct odb_samples *sum = &builder->report->profile->sum;
	const struct frame_name *name = namer_frame(builder->namer, frame);
	uint32_t image = sum->frames.items[frame].image;

	if (!name)
		return -ENOMEM;

	const struct code_place *place = &name->place;
	/* A JIT compiles one function to many places. */
	bool is_generated = place->function && sum->images.items[image].kind == ODB_IMAGE_ANON;
	struct report_row fresh = { .address =
					    place->is_in_bare_image ? 0 : place->function_address,
				    .has_no_address = place->precision == CODE_FOLDED,
				    .frame = name };

	key->image = namer_image(builder->namer, image);
	key->symbol = namer_row_symbol(builder->namer, name);
	key->offset = place->is_in_bare_image || is_generated ? 0 : place->function_offset;
	key->variant = has_own_rows(builder->options, place) ? image : ODB_NONE;
	if (find_row(builder, key, fresh, ret))
		return -ENOMEM;

	struct report_row *row = &builder->report->all_rows.items[*ret];

	/* In a file, only an exact frame leads to the function's source. */
	if ((place->binary || place->jit_lines) && !row->has_exact_frame) {
		row->has_exact_frame = true;
		row->frame = name;
		row->address = fresh.address;
	}
	return 0;
}

static int learn_frame(struct builder *builder, uint32_t frame, uint32_t application)
{
	struct report *report = builder->report;
	struct row_key key = { .application = namer_image(builder->namer, application),
			       .parent = ODB_NONE };
	uint32_t image = report->profile->sum.frames.items[frame].image;
	uint32_t row;

	if (report->view == REPORT_SUMMARY ? find_row(builder, &key, (struct report_row){ 0 }, &row)
					   : find_symbol(builder, frame, &key, &row))
		return -ENOMEM;
	report->all_rows.items[row].has_dependents |=
		namer_image(builder->namer, image) != key.application;
	builder->frames[frame] = (struct known_frame){ application, row + 1 };
	return 0;
}

static uint32_t application_of(const struct profile *profile, uint32_t context, uint32_t frame)
{
	return profile_application(profile, &profile->sum, context,
				   profile->sum.frames.items[frame].image);
}

/* Puts the number of the top-level row in *ret. */
static int find_top_row(struct builder *builder, uint32_t context, uint32_t frame, uint32_t *ret)
{
	if (builder->stand_ins)
		frame = builder->stand_ins[frame];

	const struct known_frame *known = &builder->frames[frame];
	uint32_t application = application_of(builder->report->profile, context, frame);

	if ((!known->row_plus_one || known->application != application) &&
	    learn_frame(builder, frame, application))
		return -ENOMEM;
	*ret = known->row_plus_one - 1;
	note_application(builder, builder->report->all_rows.items[*ret].application);
	return 0;
}

/* The row of the frame's image or address. Takes the number of its parent in *row. */
static int find_nested_row(struct builder *builder, uint32_t frame, uint32_t *row)
{
	const struct report *report = builder->report;
	const struct report_row *parent = &report->all_rows.items[*row];
	uint32_t image = report->profile->sum.frames.items[frame].image;
	struct row_key key = { parent->application, namer_image(builder->namer, image),
			       parent->symbol, .parent = *row };
	struct report_row fresh = { 0 };

	if (report->view == REPORT_DETAILS) {
		fresh.frame = namer_known_frame(builder->namer, frame);

		const struct code_place *place = &fresh.frame->place;

		fresh.address = place->address;
		fresh.has_no_address = place->precision != CODE_EXACT;
		/* Not the address itself, which for the kernel differs from boot to boot. */
		key.offset = fresh.has_no_address ? UINT64_MAX
						  : place->function_offset + place->address -
							    place->function_address;
		/* What a JIT compiles anew to one address has other lines there. */
		if (builder->options->has_lines && !fresh.has_no_address)
			key.variant = place->birth.number;
	}
	return find_row(builder, &key, fresh, row);
}

static int add_to_image(struct builder *builder, const struct odb_count *count,
			struct report_cell *cell)
{
	struct report *report = builder->report;
	const struct odb_samples *sum = &report->profile->sum;
	bool is_by_place = report->view == REPORT_SYMBOLS || report->view == REPORT_DETAILS;
	uint32_t frame =
		is_by_place ? waits_frame(sum, count->node) : sum->nodes.items[count->node].frame;

	/* Warnings are about the frames that have been named. */
	if ((builder->stand_ins && !namer_frame(builder->namer, frame)) ||
	    find_top_row(builder, count->context, frame, &cell->row) ||
	    cells_add(&report->cells, cell))
		return -ENOMEM;
	if (report->view == REPORT_SYMBOLS || report->view == REPORT_CALLGRAPH)
		return 0;
	return find_nested_row(builder, frame, &cell->row) ? -ENOMEM
							   : cells_add(&report->cells, cell);
}

static int add_count(struct builder *builder, const struct odb_count *count)
{
	struct report *report = builder->report;

	if (find_column(builder, count->context))
		return -ENOMEM;

	struct report_cell cell = { .column = builder->column,
				    .samples = count->samples,
				    .weight = count->weight };
	struct report_cell *total = &report->totals[cell.column];

	total->samples += count->samples;
	total->weight += count->weight;
	if (report->profile->query.details) {
		cell.measure = details_measure(report->profile, count);
		total->measure.samples += cell.measure.samples;
		total->samples = report->profile->events.items[builder->counter].samples;
		total->weight = report->profile->events.items[builder->counter].weight;
	}
	return report->view == REPORT_GROUPS ? add_to_group(builder, count, &cell)
					     : add_to_image(builder, count, &cell);
}

static int locate(void *locator, uint32_t context, uint32_t frame, struct cell_key *place)
{
	struct builder *builder = locator;

	if (find_column(builder, context))
		return -ENOMEM;
	place->column = builder->column;
	return find_top_row(builder, context, frame, &place->row);
}

static int note_unlisted(struct builder *builder)
{
	const struct profile *profile = builder->report->profile;

	OP_FOR_EACH (count, &profile->events.items[builder->counter].unlisted) {
		uint32_t frame = profile->sum.nodes.items[count->node].frame;
		uint32_t application = application_of(profile, count->context, frame);

		if (find_column(builder, count->context))
			return -ENOMEM;
		note_application(builder, namer_image(builder->namer, application));
	}
	return 0;
}

static int add_counter(struct builder *builder, uint32_t counter)
{
	const struct profile *profile = builder->report->profile;

	begin_counter(builder, counter);
	OP_FOR_EACH (count, &profile->sum.counters.items[counter].counts[ODB_STACKS])
		if (add_count(builder, count))
			return -ENOMEM;
	if (counts_unlisted(builder->report) && note_unlisted(builder))
		return -ENOMEM;
	return builder->report->graph ? callgraph_add(builder->report, counter, locate, builder)
				      : 0;
}

static int by_cell_column(const void *a, const void *b)
{
	return OP_COMPARE(((const struct report_cell *)a)->column,
			  ((const struct report_cell *)b)->column);
}

struct report_cell report_cell(const struct report_row *row, uint32_t column)
{
	if (column < row->cell_count && row->cells[column].column == column)
		return row->cells[column];

	struct report_cell key = { .row = row->number, .column = column };
	const struct report_cell *cell =
		bsearch(&key, row->cells, row->cell_count, sizeof(key), by_cell_column);

	return cell ? *cell : key;
}

uint64_t report_count(const struct report *report, uint32_t column, struct report_cell cell)
{
	return waits_or_samples(report->profile, report->columns.items[column].counter,
				cell_amount(&cell));
}

static void attach_cells(struct report *report, const struct report_options *options)
{
	struct report_row *rows = report->all_rows.items;

	cells_finish(&report->cells);
	OP_FOR_EACH (cell, &report->cells.all) {
		struct report_row *row = &rows[cell->row];

		/* A parent comes before its nested rows, so it has its cells by now. */
		cell_set_whole(cell,
			       row->parent == ODB_NONE || options->has_global_percent
				       ? report->totals[cell->column].weight
				       : report_cell(&rows[row->parent], cell->column).weight);
		if (!row->cell_count++)
			row->cells = cell;
		report_rank_add(report, &row->rank, cell);
	}
}

static bool is_hidden(const struct report *report, const struct report_row *row,
		      const struct report_options *options)
{
	bool is_large = false;

	if (row->parent != ODB_NONE) {
		if (report->all_rows.items[row->parent].is_hidden)
			return true;
		if (report->view == REPORT_DETAILS || options->keeps_small_images)
			return false;
	}
	for (size_t i = 0; i < row->cell_count; i++)
		is_large |= row->cells[i].percent >= options->threshold;
	return !is_large ||
	       (report->view == REPORT_CALLGRAPH && options->listed &&
		!symbol_filter_allows(options->listed, row->symbol, row->frame->place.function));
}

static int by_parent(const void *left, const void *right)
{
	const struct report_row *a = left;
	const struct report_row *b = right;

	return a->parent != b->parent ? OP_COMPARE(a->parent, b->parent)
				      : OP_COMPARE(a->number, b->number);
}

/* First come the nested rows, by parent; then the top-level ones, and last all that are hidden. */
static void nest_rows(struct report *report)
{
	struct report_row *rows = report->all_rows.items;
	size_t shown = 0;

	OP_FOR_EACH (row, &report->all_rows) {
		struct report_row moved = *row;

		if (row->is_hidden)
			continue;
		report->row_count += row->parent == ODB_NONE;
		*row = rows[shown];
		rows[shown++] = moved;
	}
	report->rows = shown ? rows + shown - report->row_count : NULL;
	if (shown == report->row_count)
		return;
	qsort(rows, shown, sizeof(*rows), by_parent);
	for (struct report_row *parent = report->rows; rows < report->rows; rows++) {
		while (parent->number != rows->parent)
			parent++;
		if (!parent->nested_count++)
			parent->nested = rows;
	}
}

int report_find_source(const struct report *report, struct report_row *row)
{
	if (row->has_source)
		return 0;
	row->has_source = true;
	return (row->parent == ODB_NONE ? namer_function_line : namer_line)(
		report->groups.namer, &row->frame->place, &row->source);
}

static int fill(struct builder *builder)
{
	struct report *report = builder->report;
	const struct report_options *options = builder->options;
	const struct odb_samples *sum = &report->profile->sum;

	report->view = options->view;
	report->groups = (struct groups){ options->keys, report->profile, .namer = builder->namer };
	builder->frames = calloc(sum->frames.count + 1, sizeof(*builder->frames));
	if (!builder->frames || make_columns(builder) ||
	    (report->view == REPORT_CALLGRAPH && callgraph_create(report, options)))
		return -ENOMEM;
	if (report->graph &&
	    !(builder->stand_ins = stand_ins_find(report->profile, builder->namer)))
		return -ENOMEM;
	for (uint32_t counter = 0; counter < sum->counters.count; counter++)
		if (add_counter(builder, counter))
			return -ENOMEM;
	/* Groups and their rows are numbered alike. */
	for (size_t i = 0; i < report->groups.all.count; i++)
		report->all_rows.items[i].group = &report->groups.all.items[i];
	attach_cells(report, options);
	OP_FOR_EACH (row, &report->all_rows)
		row->is_hidden = is_hidden(report, row, options);
	nest_rows(report);
	return 0;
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
		builder->is_in_outline[row->number] = !row->is_hidden;
	return 0;
}

int report_build_collapsed(struct report *report, const struct profile *profile,
			   struct namer *namer, const struct report_options *options)
{
	OP_AUTO(report_free) struct report outline = { .profile = profile };
	OP_AUTO(builder_free) struct builder builder = { report, namer, .options = options };

	report->profile = profile;
	if (make_outline(&builder, &outline) || fill(&builder))
		return -ENOMEM;
	OP_FOR_EACH (row, &report->all_rows)
		if (options->has_lines && !row->is_hidden && report_find_source(report, row))
			return -ENOMEM;
	rows_sort(report, options);
	return report->graph ? callgraph_finish(report) : 0;
}

int report_build(struct report *report, const struct profile *profile, struct namer *namer,
		 const struct report_options *options)
{
	int err = report_build_collapsed(report, profile, namer, options);

	for (size_t i = 0; !err && report->graph && i < report->row_count; i++)
		err = callgraph_expand(report, &report->rows[i]);
	return err;
}
