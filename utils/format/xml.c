/* The body of an XML report: symbols within binaries, or within processes and their threads. */
#include "libop/base/cleanup.h"
#include "libop/base/map.h"
#include "utils/format/xml_document.h"

typedef const struct report_row *row_pointer;

/* Some rows, in the document's order. */
struct rows {
	const row_pointer *items;
	size_t count;
};

struct thread {
	struct xml_span columns;
	OP_ARRAY(row_pointer) rows;
};

struct processes {
	OP_ARRAY(struct thread) threads;
	/* By the report's column. */
	uint32_t *thread_of;
	/* By tgid: the name of its program. */
	struct op_map programs;
};

static bool has_samples(row_pointer row, struct xml_span columns)
{
	OP_FOR_EACH (column, &columns)
		if (report_cell(row, column->number).samples)
			return true;
	return false;
}

static void write_sum(struct xml_document *document, struct rows rows, struct xml_span columns)
{
	OP_FOR_EACH (column, &columns) {
		struct report_cell sum = { 0 };

		OP_FOR_EACH (row, &rows) {
			struct report_cell cell = report_cell(*row, column->number);

			sum.samples += cell.samples;
			sum.weight += cell.weight;
		}
		xml_count(document, column, sum);
	}
}

static void start_named(struct xml_document *document, const char *element, const char *name)
{
	fprintf(document->out, "<%s ", element);
	xml_attribute(document, "name", name);
	fputs(">\n", document->out);
}

/* Only the relatives of a module's symbols say which module they are in. */
static void write_relatives(struct xml_document *document, row_pointer row, struct xml_span columns,
			    bool are_callers, bool is_in_module)
{
	const char *element = are_callers ? "callers" : "callees";

	fprintf(document->out, "<%s>\n", element);
	for (size_t i = 0; i < row->nested_count; i++) {
		row_pointer other = &row->nested[i];
		bool is_self = other->relation == REPORT_SELF;

		if ((other->relation == REPORT_CALLER) != are_callers ||
		    !(is_self || has_samples(other, columns)))
			continue;
		if (is_in_module)
			start_named(document, "module", other->image);
		fprintf(document->out, "<symbol  idref=\"%u\"%s>\n", xml_symbol_id(document, other),
			is_self ? " self=\"true\"" : "");
		write_sum(document, (struct rows){ &other, 1 }, columns);
		fputs(is_in_module ? "</symbol>\n</module>\n" : "</symbol>\n", document->out);
	}
	fprintf(document->out, "</%s>\n", element);
}

static void write_symbols(struct xml_document *document, struct rows rows, struct xml_span columns,
			  bool is_in_module)
{
	OP_FOR_EACH (row, &rows) {
		fprintf(document->out, "<symbol  idref=\"%u\"", xml_symbol_id(document, *row));
		if (document->report->view == REPORT_DETAILS)
			xml_refer_to_details(document, *row, columns);
		fputs(">\n", document->out);
		if (document->report->view == REPORT_CALLGRAPH) {
			write_relatives(document, *row, columns, true, is_in_module);
			write_relatives(document, *row, columns, false, is_in_module);
		}
		write_sum(document, (struct rows){ row, 1 }, columns);
		fputs("</symbol>\n", document->out);
	}
}

/* Take from @rest the first row, and those that have its application and with @by_image its image.
 */
static struct rows take_rows(struct rows *rest, bool by_image)
{
	struct rows taken = { rest->items, 0 };

	for (; rest->count; rest->count--, rest->items++, taken.count++)
		if (rest->items[0]->application != taken.items[0]->application ||
		    (by_image && rest->items[0]->image != taken.items[0]->image))
			break;
	return taken;
}

static void write_module(struct xml_document *document, struct rows rows, struct xml_span columns)
{
	start_named(document, "module", rows.items[0]->image);
	write_sum(document, rows, columns);
	write_symbols(document, rows, columns, true);
	fputs("</module>\n", document->out);
}

/* Its counts are those of its own symbols, without the modules'. */
static void write_binary(struct xml_document *document, struct rows rows)
{
	struct xml_span columns = { document->columns.items, document->columns.count };
	const char *application = rows.items[0]->application;

	start_named(document, "binary", application);
	for (struct rows rest = rows; rest.count;) {
		struct rows image = take_rows(&rest, true);

		if (image.items[0]->image == application) {
			write_sum(document, image, columns);
			write_symbols(document, image, columns, false);
		}
	}
	while (rows.count) {
		struct rows image = take_rows(&rows, true);

		if (image.items[0]->image != application)
			write_module(document, image, columns);
	}
	fputs("</binary>\n", document->out);
}

static void processes_free(struct processes *processes)
{
	OP_FOR_EACH (thread, &processes->threads)
		op_array_free(&thread->rows);
	op_array_free(&processes->threads);
	free(processes->thread_of);
	op_map_free(&processes->programs);
}

static int find_threads(struct processes *processes, const struct xml_document *document)
{
	processes->thread_of = calloc(document->columns.count + 1, sizeof(uint32_t));
	if (!processes->thread_of)
		return -ENOMEM;
	OP_FOR_EACH (column, &document->columns) {
		bool is_new = !processes->threads.count || column->is.tgid != column[-1].is.tgid ||
			      column->is.tid != column[-1].is.tid;

		if (is_new &&
		    !op_array_push(&processes->threads, (struct thread){ .columns.items = column }))
			return -ENOMEM;
		processes->thread_of[column->number] = (uint32_t)processes->threads.count - 1;
		processes->threads.items[processes->threads.count - 1].columns.count++;
	}
	return 0;
}

/* In a call graph a row also has cells, if empty ones, where it only took part in calls. */
static int hand_out_rows(struct processes *processes, const struct xml_document *document)
{
	if (!processes->threads.items)
		return 0;
	OP_FOR_EACH (row, &document->rows) {
		for (size_t i = 0; i < (*row)->cell_count; i++) {
			uint32_t number = processes->thread_of[(*row)->cells[i].column];
			struct thread *thread = &processes->threads.items[number];

			if ((!thread->rows.count ||
			     thread->rows.items[thread->rows.count - 1] != *row) &&
			    !op_array_push(&thread->rows, *row))
				return -ENOMEM;
		}
	}
	return 0;
}

struct program {
	uint32_t tgid;
	uint32_t image;
	uint64_t samples;
};

static int by_program(const void *left, const void *right)
{
	const struct program *a = left;
	const struct program *b = right;

	return a->tgid != b->tgid ? OP_COMPARE(a->tgid, b->tgid) : OP_COMPARE(a->image, b->image);
}

/* A process that ran several programs goes by the one with most samples. */
static int name_processes(struct processes *processes, const struct odb_samples *sum,
			  const struct namer *namer)
{
	size_t count = sum->contexts.count;
	OP_AUTO(op_freep) struct program *programs = calloc(count + 1, sizeof(*programs));
	uint64_t most = 0;

	if (!programs)
		return -ENOMEM;
	for (size_t i = 0; i < count; i++) {
		const struct odb_context *who = &sum->contexts.items[i];

		programs[i] = (struct program){ who->tgid, who->application, 0 };
	}
	OP_FOR_EACH (counter, &sum->counters)
		OP_FOR_EACH (stack, &counter->counts[ODB_STACKS])
			programs[stack->context].samples += stack->samples;
	qsort(programs, count, sizeof(*programs), by_program);
	for (size_t i = 0; i < count; i++) {
		struct program *program = &programs[i];
		bool is_first = !i || program->tgid != program[-1].tgid;

		if (!is_first && program->image == program[-1].image)
			program->samples += program[-1].samples;
		if (!is_first && program->samples <= most)
			continue;
		most = program->samples;
		if (op_map_put(&processes->programs, program->tgid,
			       (void *)namer_image(namer, program->image)))
			return -ENOMEM;
	}
	return 0;
}

static struct rows rows_of(const struct thread *thread)
{
	return (struct rows){ thread->rows.items, thread->rows.count };
}

static void write_thread(struct xml_document *document, const struct thread *thread)
{
	const struct report_column *who = &thread->columns.items->is;
	struct rows rest = rows_of(thread);

	fprintf(document->out, "<thread  tid=\"%d\">\n",
		(int)(who->tid == ODB_NONE ? who->tgid : who->tid));
	write_sum(document, rest, thread->columns);
	while (rest.count)
		write_module(document, take_rows(&rest, true), thread->columns);
	fputs("</thread>\n", document->out);
}

/* Samples that are of no one process come under the pid -1. */
static void write_process(struct xml_document *document, const struct processes *processes,
			  const struct thread *first, const struct thread *end)
{
	uint32_t tgid = first->columns.items->is.tgid;

	fprintf(document->out, "<process  pid=\"%d\"", (int)tgid);
	xml_attribute(document, "name",
		      tgid == ODB_NONE ? "[others]" : op_map_get(&processes->programs, tgid));
	fputs(">\n", document->out);
	for (const struct thread *thread = first; thread < end; thread++)
		write_sum(document, rows_of(thread), thread->columns);
	for (const struct thread *thread = first; thread < end; thread++)
		if (thread->rows.count)
			write_thread(document, thread);
	fputs("</process>\n", document->out);
}

static int write_processes(struct xml_document *document, const struct namer *namer)
{
	OP_AUTO(processes_free) struct processes processes = { 0 };

	if (find_threads(&processes, document) || hand_out_rows(&processes, document) ||
	    name_processes(&processes, &document->report->profile->sum, namer))
		return -ENOMEM;

	const struct thread *end = processes.threads.items + processes.threads.count;

	for (const struct thread *first = processes.threads.items, *next; first < end;
	     first = next) {
		uint32_t tgid = first->columns.items->is.tgid;
		bool has_rows = false;

		for (next = first; next < end && next->columns.items->is.tgid == tgid; next++)
			has_rows |= next->rows.count > 0;
		if (has_rows)
			write_process(document, &processes, first, next);
	}
	return 0;
}

int format_xml(FILE *out, const struct profile *profile, struct namer *namer,
	       const struct format_options *options)
{
	OP_AUTO(report_free) struct report report = { 0 };
	OP_AUTO(xml_document_free)
	struct xml_document document = { out, &report, .options = options };
	struct report_options shown = options->report;

	if (shown.view == REPORT_SUMMARY)
		shown.view = REPORT_SYMBOLS;
	if (report_build(&report, profile, namer, &shown) || xml_document_arrange(&document))
		return -ENOMEM;
	xml_head(&document);
	if (document.columns.count && document.columns.items[0].is.tgid != ODB_NONE)
		document.failed |= write_processes(&document, namer) != 0;
	else
		for (struct rows rest = { document.rows.items, document.rows.count }; rest.count;)
			write_binary(&document, take_rows(&rest, false));
	xml_tables(&document);
	fputs("</profile>\n", out);
	return document.failed ? -ENOMEM : 0;
}
