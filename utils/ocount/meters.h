/* The counters of one run: every event for every thread or CPU. */
#pragma once

#include "libop/base/array.h"
#include "libop/perf/counter.h"

typedef OP_ARRAY(uint32_t) meter_ids;

struct meter {
	const struct op_event *event;
	uint32_t id;
	struct op_counter counter;
	struct op_count last;
};

/** All zeros is empty. */
struct meters {
	/* By event, and then in the order of the ids. */
	OP_ARRAY(struct meter) counters;
	bool are_cpus;
};

/** What happened between two readings. */
struct meter_row {
	const struct op_event *event;
	/* A thread or CPU, if they are kept apart. */
	uint32_t id;
	/* The value is the estimate for the whole time. */
	struct op_count count;
	bool is_scaled;
};

struct meter_reading {
	OP_ARRAY(struct meter_row) rows;
	/* The longest that any counter was enabled. */
	uint64_t duration;
};

/** Count @event, which must outlive @meters, for each of @ids that it can be. @flags are those of
 *  op_counter_open(). */
int meters_add(struct meters *meters, const struct op_event *event, const meter_ids *ids,
	       unsigned flags, struct op_error *error);

void meters_start(const struct meters *meters);

/** Fill the zeroed @reading with the counts since the last one. The caller frees its rows. */
int meters_read(struct meters *meters, bool keeps_apart, struct meter_reading *reading,
		struct op_error *error);

/** Add what one counter has counted. Each is scaled by its own times. */
void meter_row_add(struct meter_row *row, struct op_count count, bool is_cpu);

void meters_free(struct meters *meters);
