/* Two profiles side by side. Rows are matched by their names alone, so a function finds
 * itself in a binary that has been rebuilt or moved. */
#pragma once

#include "utils/profile/report.h"

enum diff_side { DIFF_OLD, DIFF_NEW, DIFF_SIDES };

struct diff_cell {
	struct amount sides[DIFF_SIDES];
};

struct diff_column {
	/* A column of each side's report. The old one is ODB_NONE if it has no samples. */
	uint32_t sides[DIFF_SIDES];
};

struct diff_row {
	/* For its names: the new side's, if that has one. */
	struct report_row *row;
	/* One for each column. */
	struct diff_cell *cells;
	bool is_on[DIFF_SIDES];
	/* Of a group: by how much its rate has changed, either way. */
	double shift;
};

struct diff_input {
	const struct profile *profile;
	struct namer *namer;
};

/** All zeros is an empty one. */
struct diff {
	struct report reports[DIFF_SIDES];
	/* The new side's first event, and the same event on the old side. */
	uint32_t counters[DIFF_SIDES];
	/* The first is of that event. */
	OP_ARRAY(struct diff_column) columns;
	/* In the options' order. The size of a symbol is its new one, unless it has gone, and that
	 * of a group is its shift. */
	OP_ARRAY(struct diff_row) rows;
};

/** Fill the empty @diff, which the caller frees whatever the result. The threshold applies to the
 *  change in percent. An event's threads or CPUs are paired in their order; if the sides do not
 * have equally many, they are added up. */
int diff_build(struct diff *diff, const struct diff_input inputs[DIFF_SIDES],
	       const struct report_options *options, struct op_error *error);

void diff_free(struct diff *diff);

/** One side of a row in a column, with its share of that side. */
struct report_cell diff_side_cell(const struct diff *diff, const struct diff_row *row,
				  uint32_t column, enum diff_side side);

/** In percent of the old value: of the share for a symbol, and of the rate for a group. Infinite if
 *  only the new side has samples. */
double diff_change(const struct diff *diff, const struct diff_row *row, uint32_t column);

/* The rest are about the first column. */

/** As profile_rate(). */
double diff_rate(const struct diff *diff, const struct diff_row *row, enum diff_side side);

/** Whether the rates are within three standard deviations of sampling of each other. */
bool diff_is_noise(const struct diff *diff, const struct diff_row *row);
