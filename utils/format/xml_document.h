/* What the parts of an XML report share. The spacing is OProfile's too, for scripts that read it by
 * the line. */
#pragma once

#include "utils/format/xml.h"

/** A report's column. The schema has elements for its thread, and a class for the rest. */
struct xml_column {
	struct report_column is;
	/* In the report. */
	uint32_t number;
	uint32_t class;
};

/** Some adjacent columns: of a thread, of a process, or all. */
struct xml_span {
	const struct xml_column *items;
	size_t count;
};

struct xml_class {
	uint32_t counter;
	uint32_t cpu;
};

/** A function, whichever application ran it. */
struct xml_symbol_key {
	const char *image;
	const char *name;
	uint64_t offset;
	/* Its image, where versions are separated. */
	uint64_t version;
};

struct xml_symbol {
	size_t detail_count;
	bool is_listed;
};

/** A row's part in some columns, whose details are yet to be written. */
struct xml_details {
	const struct report_row *row;
	struct xml_span columns;
	uint32_t symbol;
	size_t first;
};

/** Set the first three and zero the rest. Running out of memory marks it as failed. */
struct xml_document {
	FILE *out;
	const struct report *report;
	const struct format_options *options;

	/* By process and thread. */
	OP_ARRAY(struct xml_column) columns;
	OP_SET(struct xml_class) classes;
	/* Otherwise counts name none. */
	bool has_classes;
	/* The report's rows, by application and image. */
	OP_ARRAY(const struct report_row *) rows;
	/* Both by id, which counts in the order of first mention. */
	OP_SET(struct xml_symbol_key) symbol_keys;
	OP_ARRAY(struct xml_symbol) symbols;
	OP_ARRAY(struct xml_details) details;
	struct op_buffer escaped;
	bool failed;
};

void xml_document_free(struct xml_document *document);

/** Arrange the report's columns and rows. Returns 0 or -ENOMEM. */
int xml_document_arrange(struct xml_document *document);

/** Write a space and name="text". */
void xml_attribute(struct xml_document *document, const char *name, const char *text);

/** Write the count of @cell, unless it has no samples. */
void xml_count(struct xml_document *document, const struct xml_column *column,
	       struct report_cell cell);

/** Write the start tag of the profile, and the options, events and classes. */
void xml_head(struct xml_document *document);

/** The id of a row's function; ODB_NONE if the document has failed. */
uint32_t xml_symbol_id(struct xml_document *document, const struct report_row *row);

/** Write the attributes that refer to the details of @row in @columns, and keep those for later. */
void xml_refer_to_details(struct xml_document *document, const struct report_row *row,
			  struct xml_span columns);

/** Write the tables of the symbols that were mentioned, and of their details and code. */
void xml_tables(struct xml_document *document);
