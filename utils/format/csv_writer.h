/* CSV as in RFC 4180. Each field comes with the name of its column, so the code that writes a
 * record also writes the header, from an empty row. */
#pragma once

#include <errno.h>
#include <stdio.h>

#include "libop/base/buffer.h"

/** Set the first two members and zero the rest. */
struct csv {
	FILE *out;
	bool has_no_header;
	bool is_past_header;
	bool is_in_record;
	/* Goes before the names of the columns; may be NULL. */
	const char *prefix;
	struct op_buffer scratch;
};

void csv_free(struct csv *csv);

/** Control characters and bytes that are not UTF-8 become \xNN, and what a spreadsheet would take
 *  for a formula gets an apostrophe before it. NULL is empty. */
void csv_text(struct csv *csv, const char *column, const char *text);

void csv_count(struct csv *csv, const char *column, uint64_t count);

/** The same, but an empty field unless @is_known. */
void csv_count_if(struct csv *csv, const char *column, bool is_known, uint64_t count);

/** With six significant digits; empty if it is infinite or NAN. */
void csv_ratio(struct csv *csv, const char *column, double ratio);

void csv_end_record(struct csv *csv);

/** After the last record. Returns 0 or -ENOMEM. */
static inline int csv_status(const struct csv *csv)
{
	return csv->scratch.failed ? -ENOMEM : 0;
}
