/* The calls between a report's symbols, and the nested rows that show them. */
#pragma once

#include "utils/profile/report.h"

/** The numbers of two top-level rows. */
struct row_pair {
	uint32_t caller;
	uint32_t callee;
};

/** All zeros is empty. */
struct callgraph {
	OP_SET(struct row_pair) calls;
	/* Their rows are the numbers of the calls. */
	struct cells cells;
};

void callgraph_free(struct callgraph *graph);

/** For report_build(), while each row is at its number: give those that are not hidden their
 *  callers, callees and own samples, with shares and in order. Returns 0 or -ENOMEM. */
int callgraph_nest(struct callgraph *graph, struct report *report,
		   const struct report_options *options);
