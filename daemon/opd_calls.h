/* The call/return processor: keeps a stack for each traced thread, and stores the calls that end.
 */
#pragma once

#include "daemon/opd_sample.h"

/** Set the sampler and zero the rest. */
struct opd_calls {
	struct opd_sampler *sampler;
	struct op_map threads;
};

/** Open calls are dropped. */
void opd_calls_free(struct opd_calls *calls);

/** An op_branch_sink's take(). Calls go to the first counter that has ODB_EVENT_IS_CALLS. If there
 *  is one after that, it gets samples of the stacks, at its period by the branches' clock. */
void opd_calls_take(void *context, const struct op_branch *branch);

/** Follow forks, execs and exits. It needs each record before that changes the mappings. */
void opd_calls_update(struct opd_calls *calls, const struct op_record *record);

/** End the open calls of all threads. */
void opd_calls_flush(struct opd_calls *calls);
