/* The output formats, one file each. They return 0 or -ENOMEM; the caller checks the stream. */
#pragma once

#include <stdio.h>

#include "utils/profile/report.h"

struct format_options {
	struct report_options report;
	bool has_long_filenames;
	bool has_no_header;
	bool shows_addresses;
};

typedef int format_fn(FILE *out, const struct profile *profile, struct namer *namer,
		      const struct format_options *options);

/** OProfile's layout, or for groups that of format_table(). */
format_fn format_text;

/** Groups, in columns as wide as their content. */
format_fn format_table;

/** A line per stack, of the first event. Needs a profile with callers. */
format_fn format_folded;

format_fn format_json;
