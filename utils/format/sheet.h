/* OProfile's layout for rows of symbols: which fields a line has, and how wide they are. */
#pragma once

#include "utils/format/format.h"
#include "utils/format/line.h"

struct sheet {
	struct line line;
	const struct format_options *options;
	size_t column_count;
	/* For the caller to set. */
	bool shows_changes;
	/* sheet_allow_for() and sheet_allow_for_row() set these. */
	bool shows_applications;
	bool aligns_addresses;
	bool shows_images;
	bool has_long_addresses;
	/* By column, the running totals: of the top-level rows, and of the nested list at hand. */
	struct report_cell *running;
	struct report_cell *running_nested;
};

/** Returns 0 or -ENOMEM; the caller frees the zeroed @sheet whatever the result. */
int sheet_init(struct sheet *sheet, FILE *out, const struct format_options *options,
	       size_t column_count);

void sheet_free(struct sheet *sheet);

/** Call these for each report and each top-level row that is shown, before anything is printed. */
void sheet_allow_for(struct sheet *sheet, const struct report *report);
void sheet_allow_for_row(struct sheet *sheet, const struct report_row *row);

void sheet_print_titles(struct sheet *sheet);

/** Nested rows are indented, and each list of them has its own running totals. */
void sheet_begin_list(struct sheet *sheet);

/* A line is its address, a cell and maybe a change for each column, its source, and its names. */

void sheet_add_address(struct sheet *sheet, const struct report_row *row);

/** @cell is in a column of @report. It joins *running, which is NULL if its symbol has gone. */
void sheet_add_cell(struct sheet *sheet, const struct report *report,
		    const struct report_cell *cell, struct report_cell *running);

/** In percent; infinite for what has come or gone. */
void sheet_add_change(struct sheet *sheet, double change);

void sheet_add_source(struct sheet *sheet, const struct report_row *row);

void sheet_add_names(struct sheet *sheet, const struct report_row *row);
