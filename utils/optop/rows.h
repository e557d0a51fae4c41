/* One list of optop's: the units, processes, functions or callers within what has been chosen. */
#pragma once

#include "utils/optop/lexicon.h"
#include "utils/profile/amount.h"

enum level { LEVEL_UNITS, LEVEL_PROCESSES, LEVEL_FUNCTIONS, LEVEL_CALLERS };

/** What a row stands for, in one profile as in the next. */
struct subject {
	/* A unit, a program or a symbol. */
	const char *name;
	/* A function's image; otherwise "". */
	const char *image;
	/* A process's id, or ODB_NONE. */
	uint64_t pid;
};

bool subject_equal(const struct subject *a, const struct subject *b);

/** A row that has been entered. */
struct step {
	enum level level;
	struct subject subject;
};

struct rows_query {
	enum level level;
	/* At most one unit and one process; then a function, its caller, and so on. */
	const struct step *path;
	size_t depth;
	uint32_t counter;
	/* Only rows that have this text, in any case. */
	const char *search;
	bool is_by_total;
};

struct row {
	struct subject subject;
	/* A process's command line, or else its program; or a function's image. */
	const char *detail;
	bool is_kernel;
	/* Samples in the function itself; for callers, in the function that was entered first. */
	struct amount self;
	/* With those in what it called. */
	struct amount total;
	/* One more than the last stack that was added to the total. */
	size_t last_stack;
};

/** All zeros is empty. Strings are its own, or the profile's. */
struct rows {
	OP_ARRAY(struct row) all;
	/* Of all that is within the path. */
	struct amount sum;
	struct op_pool strings;
};

void rows_free(struct rows *rows);

/** Fill the empty @rows from the lexicon's profile, heaviest first. Returns 0 or -ENOMEM. */
int rows_make(struct rows *rows, const struct rows_query *query, struct lexicon *lexicon);
