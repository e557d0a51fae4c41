/* The order and shares of a call graph's rows. */
#pragma once

#include "utils/profile/report.h"

/** For report_build(): put each symbol's callers first, give the nested rows their shares, and
 *  apply the threshold. Returns 0 or -ENOMEM. */
int callgraph_arrange(struct report *report, const struct report_options *options);
