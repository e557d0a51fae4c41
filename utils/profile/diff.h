/* Two profiles side by side, for one event. Rows are matched by their names alone, so a function
 * finds itself in a binary that has been rebuilt or moved. */
#pragma once

#include "utils/profile/report.h"

enum diff_side { DIFF_OLD, DIFF_NEW, DIFF_SIDES };

struct diff_cell {
	uint64_t samples;
	uint64_t weight;
};

struct diff_row {
	/* For its names: the new side's, if that has one. */
	const struct report_row *row;
	struct diff_cell cells[DIFF_SIDES];
	/* What the rows are ordered by, descending. */
	double rank;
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
	/* Symbols are ordered by their new share, and groups by how much their rate has changed. */
	OP_ARRAY(struct diff_row) rows;
};

/** Fill the empty @diff, which the caller frees whatever the result. Files go by their base names
 *  unless @by_whole_paths. The threshold applies to the change in percent. */
int diff_build(struct diff *diff, const struct diff_input inputs[DIFF_SIDES],
	       const struct report_options *options, bool by_whole_paths, struct op_error *error);

void diff_free(struct diff *diff);

/** The row's percentage of that side's weight. */
double diff_share(const struct diff *diff, const struct diff_row *row, enum diff_side side);

/** As profile_rate(). */
double diff_rate(const struct diff *diff, const struct diff_row *row, enum diff_side side);

/** In percent of the old value: of the share for a symbol, and of the rate for a group. Infinite if
 *  the row is new. */
double diff_change(const struct diff *diff, const struct diff_row *row);

/** Whether the rates are within three standard deviations of sampling of each other. */
bool diff_is_noise(const struct diff *diff, const struct diff_row *row);
