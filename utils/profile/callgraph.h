/* The calls between a report's symbols, and the nested rows that show them. */
#pragma once

#include "utils/profile/report.h"

/** Find or add the top-level row of a frame, and the column of a context. Returns 0 or -ENOMEM. */
typedef int callgraph_locate_fn(void *locator, uint32_t context, uint32_t frame,
				struct cell_key *place);

/* These are for report_build(), in this order, and return 0 or -ENOMEM. */

int callgraph_create(struct report *report, const struct report_options *options);

/** Before the report's cells are finished. */
int callgraph_add(struct report *report, uint32_t counter, callgraph_locate_fn *locate,
		  void *locator);

/** Once the rows are in their places. */
int callgraph_finish(struct report *report);

/** Accepts NULL. */
void callgraph_destroy(struct callgraph *graph);

/** Give a top-level row its callers, callees and own samples, with their shares and in order. */
int callgraph_expand(struct report *report, struct report_row *row);

/** Free them again. */
void callgraph_collapse(struct report_row *row);
