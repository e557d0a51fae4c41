/* The numbers of a table. They are sparse, as a system can have thousands of threads. */
#pragma once

#include "libop/base/set.h"
#include "utils/profile/amount.h"
#include "utils/profile/details.h"

struct report_cell {
	uint32_t row;
	uint32_t column;
	uint64_t samples;
	uint64_t weight;
	/* The weight that the percentage is of. */
	uint64_t whole;
	double percent;
	/* Only of details. */
	struct measure measure;
};

static inline struct amount cell_amount(const struct report_cell *cell)
{
	return (struct amount){ cell->samples, cell->weight };
}

/** OProfile multiplies this by 100, which can round another way than the cell's percent. */
static inline double cell_fraction(const struct report_cell *cell)
{
	return cell->whole ? (double)cell->weight / (double)cell->whole : 0;
}

static inline void cell_set_whole(struct report_cell *cell, uint64_t whole)
{
	cell->whole = whole;
	cell->percent = amount_percent(cell_amount(cell), whole);
}

/** Add @cell to the @running total of the rows above it, which starts as all zeros. */
void cell_accumulate(struct report_cell *running, const struct report_cell *cell);

struct cell_key {
	uint32_t row;
	uint32_t column;
};

/** All zeros is empty. */
struct cells {
	OP_ARRAY(struct report_cell) all;
	/* Numbered alike. */
	OP_SET(struct cell_key) keys;
	/* By row: the cell that was last added to, which spares most lookups. */
	OP_ARRAY(uint32_t) latest;
};

void cells_free(struct cells *cells);

/** Find or add a cell, and put its position in *ret. Rows first appear in the order of their
 *  numbers. Returns 0 or -ENOMEM. */
int cells_find(struct cells *cells, struct cell_key key, uint32_t *ret);

/** Likewise, and add @more to it. */
int cells_add(struct cells *cells, const struct report_cell *more);

/** Order them by row and column. No more can be added. */
void cells_finish(struct cells *cells);
