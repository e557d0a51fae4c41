#include "utils/ophelp/trial.h"

#include <sched.h>

#include "libop/base/cleanup.h"
#include "libop/base/parse.h"
#include "libop/perf/counter.h"

static int try_sampling(const struct op_event *event, struct op_error *error)
{
	struct op_scope self = { 0, -1, -1 };
	struct perf_event_attr attr;
	int err = op_event_sampling_attr(event, 1, 0, &attr, error);

	/* A BPF program on every CPU takes its samples. */
	if (op_event_is_wait(event))
		self = (struct op_scope){ -1, sched_getcpu(), -1 };
	for (uint32_t i = 0; i < event->part_count && !err; i++) {
		OP_AUTO(op_closep) int fd = op_event_open_part(event, i, &attr, self);

		if (fd < 0)
			err = op_event_explain(fd, event->name, &attr, self, error);
	}
	return err;
}

static int try_counting(const struct op_event *event, struct op_error *error)
{
	OP_AUTO(op_counter_close) struct op_counter counter = { 0 };
	int err = -ENODEV;

	if (!event->is_uncore)
		return op_counter_open(&counter, event, (struct op_scope){ 0, -1, -1 }, 0, error);
	for (int cpu = 0; cpu < OP_MAX_CPUS && err == -ENODEV; cpu++)
		err = op_counter_open(&counter, event, (struct op_scope){ -1, cpu, -1 }, 0, error);
	return err;
}

int trial_open(const struct op_event *event, enum op_event_use use, struct op_error *error)
{
	struct op_event tried = *event;

	/* As operf and ocount do. */
	if (tried.in_user && !tried.is_uncore && !op_may_sample_kernel())
		tried.in_kernel = false;
	return (use == OP_FOR_SAMPLING ? try_sampling : try_counting)(&tried, error);
}
