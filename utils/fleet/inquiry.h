/* One profile on its way from a fleet, for the files that share the work. */
#pragma once

#include "utils/fleet/engine.h"
#include "utils/fleet/load.h"

#define SLICES_WITH_RESENDS "opsight.slices"
#define SAMPLES_WITH_RESENDS "opsight.samples"
#define SLICES_OF_SHARD "opsight.slices_shard"
#define SLICES SLICES_WITH_RESENDS " FINAL"
#define SAMPLES SAMPLES_WITH_RESENDS " FINAL"

/* Conditions. */
#define IS_FOLDED "tgid = 4294967295"
#define NO_ROWS "is_long > 1"

enum { MOST_ROWS = 2 * 1000 * 1000 };

/** Events that were recorded together. */
struct setup {
	/* The id of the first; the others follow. */
	uint64_t event;
	uint64_t since;
	struct odb_counter counters[ODB_MAX_COUNTERS];
	size_t count;
};

struct inquiry {
	struct engine engine;
	struct profile *profile;
	struct named_frames *names;
	struct op_warner warner;
	/* The profile's, without the tags that the engine has seen to. */
	struct spec rest;
	/* Conditions in SQL, each after " AND ". */
	struct op_buffer time;
	struct op_buffer hosts;
	struct op_buffer choice;
	/* The expression for a row's step. */
	struct op_buffer step;
	struct op_buffer clause;

	/* Oldest first. */
	OP_ARRAY(struct setup) setups;
	/* The samples by setup and step; NULL where nothing was recorded. */
	struct odb_samples **parts;
	size_t steps;
	/* When any host recorded: in all, by step, and by part. */
	coverage covered;
	coverage *covered_in;
	coverage *covered_by;
	struct odb_info machine;
};

/** The condition for the rows that have each sample once, in the detail that is wanted. */
const char *inquiry_kinds(const struct inquiry *inquiry);

/** As engine_select(), for the rows of the chosen time and hosts that meet @condition and @more. */
int inquiry_select(struct inquiry *inquiry, const char *table, const char *condition,
		   const char *more, const struct row_reader *reader, struct op_error *error);

/** The place in parts for a row; NULL if it is of a setup or a step that is not known. */
struct odb_samples **inquiry_part(const struct inquiry *inquiry, uint64_t event, uint64_t step);

/** Set the conditions for time and hosts. */
int where_slices(struct inquiry *inquiry, struct op_error *error);

/** Find the setups and the steps, and make the parts. */
int recordings_find(struct inquiry *inquiry, struct op_error *error);

/** Set the choice, and the rest of the specification. */
int where_samples(struct inquiry *inquiry, struct op_error *error);

/** Fill the parts with the chosen samples. */
int sums_fetch(struct inquiry *inquiry, const struct group_keys *keys, struct op_error *error);
