/* The order of a report's rows. */
#pragma once

#include "utils/profile/groups.h"

/** Those that were not asked for break ties, in this order. */
enum sort_key {
	SORT_SAMPLE,
	SORT_IMAGE,
	SORT_APPLICATION,
	SORT_SYMBOL,
	SORT_SOURCE,
	SORT_ADDRESS,
	SORT_KEYS,
};

/** All zeros puts the largest first. */
struct row_order {
	enum sort_key keys[SORT_KEYS];
	size_t count;
	bool is_reversed;
};

/** Append the keys of a comma list. */
int row_order_parse(struct row_order *order, const char *text, struct op_error *error);

bool row_order_has(const struct row_order *order, enum sort_key key);

/** Fails if groups by @keys lack something to be ordered by. */
int row_order_check(const struct row_order *order, const struct group_keys *keys,
		    struct op_error *error);

struct report;
struct report_options;
struct report_row;

/** For two top-level rows of symbols or of groups, from reports with these @options. */
int row_compare(const struct report_row *a, const struct report_row *b,
		const struct report_options *options);

/** For report_build(): order the top-level rows, and the images or addresses within each. */
void rows_sort(struct report *report, const struct report_options *options);
