/* Events that are counted rather than sampled. */
#pragma once

#include "libop/perf/event.h"

/** With more events than counters the kernel takes turns, and one runs less than it is enabled. */
struct op_count {
	uint64_t value;
	uint64_t enabled;
	uint64_t running;
};

/** What the value would be had it been running all along. Saturates. */
uint64_t op_count_estimate(struct op_count count);

/** The share of the time for which it was running; 100 if there was no time. */
double op_count_percent(struct op_count count);

/** Add what one kind of core has counted for a task. All are enabled at once, and run in turns. */
void op_count_join(struct op_count *sum, struct op_count part);

/** One event for one thread or CPU. All zeros counts nothing. */
struct op_counter {
	int fds[OP_MAX_EVENT_PARTS];
	uint32_t fd_count;
};

enum op_counter_flags {
	/* Also the threads and processes that the thread goes on to start. */
	OP_COUNT_CHILDREN = 1,
	/* Start at the thread's exec, without op_counter_start(). */
	OP_COUNT_FROM_EXEC = 2,
};

/** Open into the zeroed @counter, which the caller closes whatever the result. @scope has a thread
 *  or a CPU, and -1 for the other. Returns -ENODEV if the event is not for that CPU. */
int op_counter_open(struct op_counter *counter, const struct op_event *event, struct op_scope scope,
		    unsigned flags, struct op_error *error);

void op_counter_start(const struct op_counter *counter);

/** The totals since the start. */
int op_counter_read(const struct op_counter *counter, struct op_count *ret);

void op_counter_close(struct op_counter *counter);
