/* The output formats, one file each. They return 0 or -ENOMEM; the caller checks the stream. */
#pragma once

#include <stdio.h>

#include "utils/profile/diff.h"

/** What OProfile sampled by on a machine without counters. It has no count. */
#define TIMER_EVENT "TIMER"

struct format_options {
	struct report_options report;
	bool has_long_filenames;
	bool has_no_header;
	bool shows_addresses;
	/* For format_xml(). */
	const struct xml_command *command;
	/* Each row also has the sum of itself and those before it. */
	bool accumulates;
	/* For format_html(): the page comes from a server, which has other times too; and a line
	 * for its reader, or NULL. */
	bool is_served;
	const char *notice;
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

/** Gzipped, with the keys as labels. Needs a profile with callers; fails as pprof_encode(). */
format_fn format_pprof;

/** These two need a profile with callers. In speedscope, the keys are the outermost frames. */
format_fn format_speedscope;
format_fn format_callgrind;

/** Each needs what its like in JSON does. */
format_fn format_csv;
format_fn format_csv_tree;
format_fn format_csv_calls;
format_fn format_csv_timeline;

/** These two show the first event, and need a profile with callers. */
format_fn format_text_tree;
format_fn format_json_tree;

/** These two need a profile with callers that has passed call_paths_check(). */
format_fn format_text_calls;
format_fn format_json_calls;

/** These two need a profile with steps, and the keys of groups. */
format_fn format_chart;
format_fn format_json_timeline;

typedef int format_diff_fn(FILE *out, const struct diff *diff,
			   const struct format_options *options);

/** For a format that matches the two sides by itself. */
typedef int format_pair_fn(FILE *out, const struct diff_input inputs[DIFF_SIDES],
			   const struct format_options *options);

format_diff_fn format_text_diff;
format_diff_fn format_json_diff;
format_diff_fn format_csv_diff;

/** Append a group's value for one of its @keys, for a terminal. Returns the number of characters.
 */
size_t format_group_value(struct op_buffer *out, const struct group_keys *keys,
			  const struct group *group, size_t key,
			  const struct format_options *options);
