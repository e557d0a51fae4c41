/* A profile as a table: rows with nested rows, and a column for each event, thread or CPU that the
 * samples are split by. */
#pragma once

#include "utils/profile/cells.h"
#include "utils/profile/filter.h"
#include "utils/profile/order.h"

enum report_view {
	/* Applications, each with its images. */
	REPORT_SUMMARY,
	REPORT_SYMBOLS,
	/* Symbols, each with its addresses. */
	REPORT_DETAILS,
	/* Symbols, each with its callers, its callees and itself. */
	REPORT_CALLGRAPH,
	/* The groups of the options' keys, with a column per event only. */
	REPORT_GROUPS,
};

enum report_tree { REPORT_NO_TREE, REPORT_TREE_OF_CALLEES, REPORT_TREE_OF_CALLERS };

/** What a nested row of a call graph is to its parent. */
enum report_relation { REPORT_UNRELATED, REPORT_CALLER, REPORT_CALLEE, REPORT_SELF };

struct report_options {
	enum report_view view;
	bool merges_cpus;
	bool merges_threads;
	bool merges_processes;
	/* Nested rows get their share of the whole rather than of their parent. */
	bool has_global_percent;
	/* Rows whose share is below this percentage in every column are left out. */
	double threshold;
	/* But a summary lists all the images of the applications that are left. */
	bool keeps_small_images;
	/* If not NULL, a call graph lists only these symbols; any may be their caller or callee. */
	const struct symbol_filter *listed;
	struct row_order order;
	/* Files are ordered, and matched in a diff, by their paths and not their base names. */
	bool has_whole_paths;
	/* A diff has all events, threads and CPUs, and not just the sum for the first event. */
	bool compares_columns;
	/* Look up the source of each symbol and address that is shown. */
	bool has_lines;
	/* Files that ran from one path each have their own rows, as their code differs. */
	bool separates_versions;
	/* Then also the samples without an address, apart from their function's others. */
	bool separates_inexact;
	struct group_keys keys;
	/* For tree_build(), which has no view. */
	enum report_tree tree;
};

struct report_column {
	uint32_t counter;
	/* ODB_NONE where they are merged or were not separated. */
	uint32_t tgid;
	uint32_t tid;
	uint32_t cpu;
};

/** What rows are ordered by: the weight in the first column, and then the time waited. */
struct report_rank {
	uint64_t first;
	uint64_t waited;
};

static inline int report_rank_compare(struct report_rank a, struct report_rank b)
{
	return a.first != b.first ? OP_COMPARE(a.first, b.first) : OP_COMPARE(a.waited, b.waited);
}

struct report_row {
	/* The strings are the namer's; those that the view does not have are NULL. */
	const char *application;
	const char *image;
	const char *symbol;
	uint64_t address;
	/* Its samples are anywhere in their function, or in their image. */
	bool has_no_address;
	/* For a symbol or an address: one of its frames, and with has_lines its source. */
	const struct frame_name *frame;
	struct op_source_frame source;
	const struct group *group;
	/* By column; a column without samples has none. */
	struct report_cell *cells;
	size_t cell_count;
	struct report_row *nested;
	size_t nested_count;
	enum report_relation relation;
	/* A summary row with samples outside its own image. */
	bool has_dependents;
	/* For building the table. A caller or callee has the number of its own top-level row. */
	bool is_hidden;
	bool has_exact_frame;
	bool has_source;
	struct report_rank rank;
	uint32_t number;
	uint32_t parent;
};

/** All zeros is an empty report. */
struct report {
	const struct profile *profile;
	enum report_view view;
	OP_SET(struct report_column) columns;
	/* By column: the sum of its rows, also of those below the threshold; or for details, what
	 * their shares are of. */
	struct report_cell *totals;
	/* The top-level rows, in the options' order. */
	struct report_row *rows;
	size_t row_count;
	/* Judged before the threshold and the choice of symbols. */
	bool has_several_applications;

	struct groups groups;
	/* Also the hidden ones, but not callers and callees. */
	OP_ARRAY(struct report_row) all_rows;
	struct cells cells;
	struct callgraph *graph;
};

/** Fill the empty @report, which the caller frees whatever the result. Returns 0 or -ENOMEM. */
int report_build(struct report *report, const struct profile *profile, struct namer *namer,
		 const struct report_options *options);

/** The same, but the rows of a call graph are left for callgraph_expand(), since all together they
 *  are large. The report goes on using @options. */
int report_build_collapsed(struct report *report, const struct profile *profile,
			   struct namer *namer, const struct report_options *options);

void report_free(struct report *report);

/** Look up the source of a symbol or an address, if that has not been done. Returns 0 or -ENOMEM.
 */
int report_find_source(const struct report *report, struct report_row *row);

/** The row's cell in @column; all zeros if it has no samples there. */
struct report_cell report_cell(const struct report_row *row, uint32_t column);

static inline bool report_is_wait(const struct report *report, uint32_t column)
{
	return profile_is_wait(report->profile, report->columns.items[column].counter);
}

static inline void report_rank_add(const struct report *report, struct report_rank *rank,
				   const struct report_cell *cell)
{
	if (!cell->column)
		rank->first += cell->weight;
	if (report_is_wait(report, cell->column))
		rank->waited += cell->weight;
}

/** The samples that OProfile's layouts show for @cell in @column, as waits_or_samples(). */
uint64_t report_count(const struct report *report, uint32_t column, struct report_cell cell);
