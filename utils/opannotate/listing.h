/* Lines of text with samples in their margin, in OProfile's layout. A listing remembers that memory
 * ran short, so its user checks once, at the end. */
#pragma once

#include <stdio.h>

#include "utils/profile/report.h"

/** A line of every heading, by which our own output is recognised. */
#define LISTING_SIGNATURE "\n * Interpretation of command line:\n"

/** Samples in all columns but those of waits, and the weight in those. */
struct heat {
	uint64_t samples;
	uint64_t waited;
};

/** Set the members down to the gap, zero the rest, and call listing_start(). */
struct listing {
	FILE *out;
	bool has_colour;
	/* Of symbols with their addresses, all as shares of the whole. */
	const struct report *report;
	struct namer *namer;
	struct op_warner warner;
	/* Our own, ending with NULL. */
	char *const *command_line;

	/* The line that is being put together. */
	struct op_buffer line;
	bool is_coloured;
	/* That of the file or function at hand, against which a line is hot or not. */
	struct heat scope;
	/* By column: what has been counted and not yet shown. */
	struct report_cell *tally;
	struct heat tallied;
	int count_width;
};

/** Returns 0 or -ENOMEM. */
int listing_start(struct listing *listing);
void listing_free(struct listing *listing);

struct heat listing_heat(const struct report *report, const struct report_row *row);

static inline bool listing_has_tally(const struct listing *listing)
{
	return listing->tallied.samples || listing->tallied.waited;
}

/** Add a row to the tally. */
void listing_count(struct listing *listing, const struct report_row *row);

/** The tally's share of a column, as a percentage. */
double listing_share(const struct listing *listing, uint32_t column);

void listing_clear_tally(struct listing *listing);

/** Append the tally's counts and shares, and clear it. */
void listing_add_tally(struct listing *listing);

/** Start a line with the tally, or with blanks if that is empty. */
void listing_add_margin(struct listing *listing);

/** Append other people's bytes. Tabs stay, and other controls are spelled out. */
void listing_add_text(struct listing *listing, const char *text, size_t size);
void listing_add_name(struct listing *listing, const char *name);

/** Append the comment that gives a function's total. */
void listing_add_total(struct listing *listing, const struct report_row *function);

void listing_end_line(struct listing *listing);

/** Print the comment on the command line, what it asks for, and the columns. */
void listing_print_heading(struct listing *listing, const char *interpretation);
