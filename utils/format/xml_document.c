#include "utils/format/xml_document.h"

#include <inttypes.h>

#include "libop/base/text.h"

void xml_document_free(struct xml_document *document)
{
	op_array_free(&document->columns);
	op_set_free(&document->classes);
	op_array_free(&document->rows);
	op_set_free(&document->symbol_keys);
	op_array_free(&document->symbols);
	op_array_free(&document->details);
	op_buffer_free(&document->escaped);
}

static int by_thread(const void *left, const void *right)
{
	const struct report_column *a = &((const struct xml_column *)left)->is;
	const struct report_column *b = &((const struct xml_column *)right)->is;

	if (a->tgid != b->tgid)
		return OP_COMPARE(a->tgid, b->tgid);
	if (a->tid != b->tid)
		return OP_COMPARE(a->tid, b->tid);
	return a->counter != b->counter ? OP_COMPARE(a->counter, b->counter)
					: OP_COMPARE(a->cpu, b->cpu);
}

static int arrange_columns(struct xml_document *document)
{
	const struct report *report = document->report;

	for (uint32_t i = 0; i < report->columns.count; i++)
		if (!op_array_push(&document->columns,
				   (struct xml_column){ report->columns.items[i], .number = i }))
			return -ENOMEM;
	op_array_sort(&document->columns, by_thread);
	OP_FOR_EACH (column, &document->columns) {
		struct xml_class class = { column->is.counter, column->is.cpu };

		if (op_set_intern(&document->classes, &class, &column->class))
			return -ENOMEM;
	}
	return 0;
}

static int compare_files(const struct xml_document *document, const char *a, const char *b)
{
	if (a == b)
		return 0;

	int order = document->options->has_long_filenames
			    ? 0
			    : strcmp(op_base_name(a), op_base_name(b));

	return order ? order : strcmp(a, b);
}

static int by_image(const void *left, const void *right, void *context)
{
	const struct xml_document *document = context;
	bool is_reversed = document->options->command->is_reversed;
	const struct report_row *a =
		*(const struct report_row *const *)(is_reversed ? right : left);
	const struct report_row *b =
		*(const struct report_row *const *)(is_reversed ? left : right);
	uint32_t first = document->columns.items[0].number;
	int order = compare_files(document, a->application, b->application);

	if (!order)
		order = compare_files(document, a->image, b->image);
	if (!order)
		order = OP_COMPARE(report_cell(b, first).weight, report_cell(a, first).weight);
	if (!order)
		order = strcmp(a->symbol, b->symbol);
	if (!order)
		order = OP_COMPARE(a->address, b->address);
	return order ? order : OP_COMPARE(a->number, b->number);
}

int xml_document_arrange(struct xml_document *document)
{
	if (arrange_columns(document))
		return -ENOMEM;
	for (size_t i = 0; i < document->report->row_count; i++)
		if (!op_array_push(&document->rows, &document->report->rows[i]))
			return -ENOMEM;
	if (document->rows.count)
		qsort_r(document->rows.items, document->rows.count, sizeof(void *), by_image,
			document);
	return 0;
}

void xml_attribute(struct xml_document *document, const char *name, const char *text)
{
	document->escaped.size = 0;
	op_text_add(&document->escaped, text, OP_TEXT_XML);
	fprintf(document->out, " %s=\"%s\"", name, op_buffer_text(&document->escaped));
	document->failed |= document->escaped.failed;
}

void xml_count(struct xml_document *document, const struct xml_column *column,
	       struct report_cell cell)
{
	if (!cell.samples)
		return;
	if (document->has_classes)
		fprintf(document->out, "<count  class=\"c%u\">\n", column->class);
	else
		fputs("<count>\n", document->out);
	fprintf(document->out, "%" PRIu64 "</count>\n",
		report_count(document->report, column->number, cell));
}
