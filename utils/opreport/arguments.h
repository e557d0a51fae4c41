/* opreport's command line. */
#pragma once

#include "utils/format/xml.h"
#include "utils/request.h"

#define PROGRAM "opreport"

struct format {
	const char *name;
	format_fn *write;
	/* These are NULL if it has no such view. */
	format_fn *write_timeline;
	format_fn *write_tree;
	format_fn *write_calls;
	format_diff_fn *write_diff;
	/* It shows stacks: those of the first event, unless it is an export. */
	bool needs_callers;
	/* Only a flame graph has these. */
	format_pair_fn *write_pair;
	void (*prepare)(struct profile_query *query);
	/* Only an export has this: the letters that it takes of the options that shape a report,
	 * with b for --by. It has all samples of all events. */
	const char *export_options;
	/* Why this build cannot write it, or NULL. */
	const char *missing;
};

/** All zeros is empty. */
struct arguments {
	struct op_options parsed;
	struct request request;
	/* In a comparison. It borrows the other's filters. */
	struct request old;
	const char *output_file;
	bool wants_callgraph;
	bool wants_calls;
	/* An export gives up callers that a roll-up kept, for the functions that it kept. */
	bool opens_folds;
	const struct format *format;
	struct xml_command xml;
	/* Its report options are the request's, once all are known. */
	struct format_options options;
};

void arguments_free(struct arguments *arguments);

/** Unless --help or the like was answered, check the options and work out what they imply. */
int arguments_parse(struct arguments *arguments, int argc, char **argv, struct op_error *error);
