/* Events as users name them, and opening them with an explanation when the kernel refuses. */
#pragma once

#include <linux/perf_event.h>
#include <stdbool.h>
#include <stdint.h>

#include "libop/base/buffer.h"

#define OP_DEFAULT_EVENT "cpu-clock"
#define OP_WAIT_EVENT "off-cpu"

struct op_event {
	/* A constant string. */
	const char *name;
	uint32_t type;
	uint64_t config;
	/* Occurrences per sample; 0 samples at a frequency instead. */
	uint64_t period;
	bool in_kernel;
	bool in_user;
};

/** Parse NAME[:COUNT[:UNITMASK[:KERNEL[:USER]]]]. */
int op_event_parse(const char *text, struct op_event *ret, struct op_error *error);

/** Append the text that parses back to @event. */
void op_event_format(const struct op_event *event, struct op_buffer *out);

/** Append, for people, how often @event is sampled once that is @slowdown times less often than
 *  its period or @frequency says. */
void op_event_describe_rate(const struct op_event *event, uint64_t frequency, uint32_t slowdown,
			    struct op_buffer *out);

/** Whether the event counts nanoseconds. */
bool op_event_is_clock(const struct op_event *event);

/** Whether it is OP_WAIT_EVENT: a clock whose samples a BPF program takes, each with its weight. */
bool op_event_is_wait(const struct op_event *event);

/** Fails if @event has no period, and the kernel would throttle it at @frequency. */
int op_event_check_rate(const struct op_event *event, uint64_t frequency, struct op_error *error);

/** Attributes that sample @event, at @frequency unless it has a period, with call chains of up to
 *  @depth frames. The event starts disabled. */
int op_event_sampling_attr(const struct op_event *event, uint64_t frequency, uint32_t depth,
			   struct perf_event_attr *ret, struct op_error *error);

/** Attributes of an event through which a BPF program writes samples like those of @sampling, with
 *  a raw field and without their period and user frames. */
struct perf_event_attr op_event_output_attr(const struct perf_event_attr *sampling);

/** Attributes of an event that takes no samples and reports mappings and tasks. */
struct perf_event_attr op_event_side_attr(void);

/** What an event watches. */
struct op_scope {
	/* A thread, or -1 for all on the CPU. */
	int tid;
	int cpu;
	/* With tid -1: only the tasks of this cgroup directory; or -1. */
	int cgroup_fd;
};

/** Returns a descriptor or -errno. Drops from @attr what an older kernel does not know. */
int op_event_open(struct perf_event_attr *attr, struct op_scope scope);

/** Say why op_event_open() returned @code for event @name, and what would fix it. */
int op_event_explain(int code, const char *name, const struct perf_event_attr *attr,
		     struct op_scope scope, struct op_error *error);

/** Whether this process may watch every task on a CPU. */
bool op_may_watch_cpus(void);

/** Whether this process may take samples inside the kernel. */
bool op_may_sample_kernel(void);

/** Fails if our monotonic clock is not the one that the kernel stamps records with. */
int op_event_check_clock(struct op_error *error);
