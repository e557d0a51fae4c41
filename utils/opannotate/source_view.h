/* --source: whole source files, with the samples of each line. */
#pragma once

#include "utils/opannotate/gaps.h"
#include "utils/opannotate/sources.h"

struct source_options {
	/* NULL for the listing's own stream. */
	const char *output_dir;
	/* Globs, for a file's whole path or one of its components. */
	word_list included;
	word_list excluded;
	/* Files whose share is below this percentage in every column are left out. */
	double threshold;
};

/** The listing's report has lines. Fails if there is no file to show. */
int source_view_print(struct listing *listing, const struct source_options *options,
		      struct sources *sources, struct gaps *gaps, struct op_error *error);
