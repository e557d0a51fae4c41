/* The end of an XML report: the functions that its body refers to, their addresses and code. */
#include <inttypes.h>

#include "libop/base/cleanup.h"
#include "utils/format/xml_document.h"

/* A longer gap after a function is other code, of which nothing is known. */
enum { LONGEST_PADDING = 64 };

uint32_t xml_symbol_id(struct xml_document *document, const struct report_row *row)
{
	const struct code_place *place = &row->frame->place;
	bool has_version = document->options->report.separates_versions && place->is_in_binary;
	struct xml_symbol_key key = { row->image, row->symbol,
				      place->is_in_bare_image ? 0 : place->function_offset,
				      has_version ? row->frame->image : ODB_NONE };
	uint32_t id = ODB_NONE;

	if (op_set_intern(&document->symbol_keys, &key, &id) ||
	    (id == document->symbols.count &&
	     !op_array_push(&document->symbols, (struct xml_symbol){ 0 })))
		document->failed = true;
	return document->failed ? ODB_NONE : id;
}

/* Samples that have lost their address count only for their function. */
static bool is_detail(const struct report_row *address, const struct xml_column *column)
{
	return !address->has_no_address && report_cell(address, column->number).samples;
}

void xml_refer_to_details(struct xml_document *document, const struct report_row *row,
			  struct xml_span columns)
{
	uint32_t id = xml_symbol_id(document, row);

	if (id == ODB_NONE)
		return;

	size_t *count = &document->symbols.items[id].detail_count;
	struct xml_details details = { row, columns, id, *count };

	for (size_t i = 0; i < row->nested_count; i++)
		OP_FOR_EACH (column, &columns)
			*count += is_detail(&row->nested[i], column);
	if (*count == details.first)
		return;
	fprintf(document->out, " detaillo=\"%zu\" detailhi=\"%zu\"", details.first, *count - 1);
	document->failed |= !op_array_push(&document->details, details);
}

struct tables {
	struct xml_document *document;
	/* A row of each symbol, in the order of the table. */
	OP_ARRAY(const struct report_row *) listed;
	int address_digits;
};

static void tables_free(struct tables *tables)
{
	op_array_free(&tables->listed);
}

static void list(struct tables *tables, const struct report_row *row)
{
	struct xml_document *document = tables->document;
	uint32_t id = xml_symbol_id(document, row);

	if (id == ODB_NONE || document->symbols.items[id].is_listed)
		return;
	document->symbols.items[id].is_listed = true;
	document->failed |= !op_array_push(&tables->listed, row);
	if (row->address > UINT32_MAX)
		tables->address_digits = 16;
}

static void write_symbol(const struct tables *tables, const struct report_row *row)
{
	struct xml_document *document = tables->document;

	fprintf(document->out, "<symboldata  id=\"%u\" ", xml_symbol_id(document, row));
	xml_attribute(document, "name", row->symbol);
	if (row->source.file) {
		xml_attribute(document, "file", row->source.file);
		fprintf(document->out, " line=\"%u\"", row->source.line);
	}
	if (!row->has_no_address && !row->frame->place.is_in_bare_image)
		fprintf(document->out, "  startingaddr=\"%0*" PRIx64 "\"", tables->address_digits,
			row->address);
	fputs("/>\n", document->out);
}

static void write_detail(const struct tables *tables, const struct report_row *function,
			 const struct report_row *address, const struct xml_column *column,
			 size_t id)
{
	struct xml_document *document = tables->document;

	fprintf(document->out, "<detaildata  id=\"%zu\"  vmaoffset=\"%0*" PRIx64 "\"", id,
		address->address > UINT32_MAX ? 16 : tables->address_digits, address->address);
	if (address->source.file && address->source.file != function->source.file)
		xml_attribute(document, "file", address->source.file);
	if (address->source.file)
		fprintf(document->out, " line=\"%u\"", address->source.line);
	fputs(">\n<count  class=\"", document->out);
	if (document->has_classes)
		fprintf(document->out, "c%u", column->class);
	fprintf(document->out, "\">\n%" PRIu64 "</count>\n</detaildata>\n",
		report_count(document->report, column->number,
			     report_cell(address, column->number)));
}

static int by_symbol(const void *left, const void *right)
{
	const struct xml_details *a = left;
	const struct xml_details *b = right;

	return a->symbol != b->symbol ? OP_COMPARE(a->symbol, b->symbol)
				      : OP_COMPARE(a->first, b->first);
}

static void write_details(const struct tables *tables)
{
	struct xml_document *document = tables->document;

	op_array_sort(&document->details, by_symbol);
	fputs("<detailtable>\n", document->out);
	OP_FOR_EACH (details, &document->details) {
		const struct report_row *row = details->row;
		size_t id = details->first;

		if (!id)
			fprintf(document->out, "<symboldetails  id=\"%u\">\n", details->symbol);
		for (size_t i = 0; i < row->nested_count; i++)
			OP_FOR_EACH (column, &details->columns)
				if (is_detail(&row->nested[i], column))
					write_detail(tables, row, &row->nested[i], column, id++);
		if (id == document->symbols.items[details->symbol].detail_count)
			fputs("</symboldetails>\n", document->out);
	}
	fputs("</detailtable>\n", document->out);
}

/* With the padding up to the next function or the end of the section, as OProfile has it. */
static int find_code(const struct code_place *place, struct op_code_bytes *ret)
{
	uint64_t start = place_at(place, place->function_address).binary_offset;
	uint64_t size = place->function_size;
	struct op_function next;
	uint64_t end;

	if (!place->binary || !size)
		return -ENOENT;
	if (op_binary_run(place->binary, start + size, &next, &end) == -ENOENT &&
	    !op_binary_code(place->binary, start, end - start, ret) &&
	    ret->size < size + LONGEST_PADDING)
		return 0;
	return op_binary_code(place->binary, start, size, ret);
}

static void write_code(struct xml_document *document, const struct report_row *row)
{
	static const char digits[] = "0123456789ABCDEF";
	struct op_code_bytes code;
	int err = find_code(&row->frame->place, &code);

	document->failed |= err == -ENOMEM;
	if (err)
		return;
	fprintf(document->out, "<bytes  id=\"%u\">\n", xml_symbol_id(document, row));
	for (uint64_t i = 0; i < code.size; i++) {
		putc(digits[code.bytes[i] >> 4], document->out);
		putc(digits[code.bytes[i] & 0xf], document->out);
	}
	fputs("</bytes>\n", document->out);
}

void xml_tables(struct xml_document *document)
{
	OP_AUTO(tables_free) struct tables tables = { document, .address_digits = 8 };

	OP_FOR_EACH (row, &document->rows) {
		list(&tables, *row);
		for (size_t i = 0; i < (*row)->nested_count; i++)
			if ((*row)->nested[i].relation)
				list(&tables, &(*row)->nested[i]);
	}
	fputs("<symboltable>\n", document->out);
	OP_FOR_EACH (row, &tables.listed)
		write_symbol(&tables, *row);
	fputs("</symboltable>\n", document->out);
	if (document->report->view != REPORT_DETAILS)
		return;
	write_details(&tables);
	fputs("<bytestable>\n", document->out);
	OP_FOR_EACH (row, &tables.listed)
		write_code(document, *row);
	fputs("</bytestable>\n", document->out);
}
