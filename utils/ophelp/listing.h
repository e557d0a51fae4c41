/* The list of events, under a heading for each kind. */
#pragma once

#include <stdbool.h>

#include "libop/base/error.h"

struct listing_options {
	/* For fnmatch(), or NULL for all but the tracepoints. */
	const char *pattern;
	/* Also those that do not open. */
	bool shows_all;
	/* Only libpfm4's table, without opening anything. */
	bool is_foreign;
	/* Only what needs no PMU. */
	bool is_for_timer;
	/* In OProfile's XML, and then only those that can be sampled. */
	bool as_xml;
};

/** Print it on stdout, and on stderr what was left out. */
int listing_print(struct listing_options options, struct op_error *error);
