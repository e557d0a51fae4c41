/* Events as users name them, and opening them with an explanation when the kernel refuses. */
#pragma once

#include <linux/perf_event.h>
#include <stdbool.h>
#include <stdint.h>

#include "libop/base/buffer.h"

#define OP_DEFAULT_EVENT "cpu-clock"
#define OP_WAIT_EVENT "off-cpu"

#define OP_IBS_ADVICE                                                                              \
	"for IBS, give --event=ibs_op// or ibs_fetch// with --sample=raw, and choose the derived " \
	"events in reports"

#define OP_PMU_DIR "/sys/bus/event_source/devices"

enum {
	OP_EVENT_NAME_SIZE = 128,
	OP_EVENT_TEXT_SIZE = 256,
	/* Kinds of cores in one machine. */
	OP_MAX_EVENT_PARTS = 4,
	/* Beyond the kernel's levels 0 to 3: the highest of them that opens. */
	OP_MOST_PRECISE = 4,
	/* The kernel silently lengthens a shorter timer, which would falsify the weights. */
	OP_SHORTEST_CLOCK_PERIOD = 10000,
};

/** An event as one PMU knows it. */
struct op_event_part {
	/* Its directory in sysfs, if it serves only some CPUs; else empty. */
	char pmu[48];
	uint32_t type;
	uint64_t config[3];
};

/** Holds no memory of its own, so it can be copied. */
struct op_event {
	/* For reports. */
	char name[OP_EVENT_NAME_SIZE];
	/* What selects it, without the numeric fields. */
	char text[OP_EVENT_TEXT_SIZE];
	uint32_t type;
	uint64_t config;
	/* If there are any, they are opened in place of the type and config above. */
	struct op_event_part parts[OP_MAX_EVENT_PARTS];
	uint32_t part_count;
	uint32_t precision;
	/* enum op_extra; set by op_settings_in_force(). */
	unsigned extras;
	uint64_t unit_mask;
	/* Occurrences per sample; 0 samples at a frequency instead. */
	uint64_t period;
	bool in_kernel;
	bool in_user;
	/* Some kinds of cores lack it. */
	bool is_partial;
	/* It belongs to a socket or a device, and knows nothing of tasks. */
	bool is_uncore;
	/* A tracepoint that this user cannot look up. It can be shown and saved, but not opened. */
	bool is_hidden;
	/* It was asked for by one of the names for clock cycles; by the name "default". */
	bool counts_cycles;
	bool is_default;
};

/** Where a machine describes its events. All zeros is this machine. */
struct op_event_site {
	const char *pmus;
	const char *tracefs;
};

enum op_event_use { OP_FOR_SAMPLING, OP_FOR_COUNTING };

/** Parse NAME[:COUNT[:UNITMASK[:KERNEL[:USER]]]], which for counting has no COUNT. docs/events.md
 *  has the forms of NAME. One thread at a time, since libpfm4 has global state. */
int op_event_parse_at(struct op_event_site site, const char *text, enum op_event_use use,
		      struct op_event *ret, struct op_error *error);

/** The same, for sampling on this machine. */
int op_event_parse(const char *text, struct op_event *ret, struct op_error *error);

/** Whether NAME[:MASK] is some vendor's way to say cycles. */
bool op_cycles_has_name(const char *name);

/** The same, or one of the kernel's names for them. */
bool op_event_names_cycles(const char *name);

/** Like op_next_item(), but the commas between a PMU's slashes belong to the item. */
char *op_next_event(char **list);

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

/** Whether it needs a PMU's counter, rather than being the kernel's own. */
bool op_event_is_hardware(const struct op_event *event);

/** Whether a BPF program of type perf_event can be attached to it and unwind its samples. */
bool op_event_takes_program(const struct op_event *event);

/** Whether this machine has no counter of cycles, as opposed to one that we may not use. */
bool op_lacks_cycles(enum op_event_use use);

/** If @event counts cycles and this machine cannot, make it OP_DEFAULT_EVENT at about the same
 *  rate, say so, and return true. */
bool op_event_fall_back(struct op_event *event, enum op_event_use use, struct op_warner warner);

/** The nanoseconds that @cycles take, within what a clock can be sampled at. */
uint64_t op_cycles_to_period(uint64_t cycles, uint64_t mhz, uint64_t highest_rate);

/** In Hz; the kernel throttles what is above it. */
uint64_t op_highest_sample_rate(void);

/** Fails if @event has no period, and the kernel would throttle it at @frequency. */
int op_event_check_rate(const struct op_event *event, uint64_t frequency, struct op_error *error);

/** Attributes that sample @event, at @frequency unless it has a period, with call chains of up to
 *  @depth frames. The event starts disabled. */
int op_event_sampling_attr(const struct op_event *event, uint64_t frequency, uint32_t depth,
			   struct perf_event_attr *ret, struct op_error *error);

/** Attributes that count @event, with the times for which it was enabled and running. */
int op_event_counting_attr(const struct op_event *event, struct perf_event_attr *ret,
			   struct op_error *error);

/** Attributes of an event through which a BPF program writes samples like those of @sampling, with
 *  a raw field and without their period, data address and user frames. */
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

/** The same for one @part of @event, which is written into @attr along with the precise level. */
int op_event_open_part(const struct op_event *event, uint32_t part, struct perf_event_attr *attr,
		       struct op_scope scope);

/** The part of @event that serves @cpu just now, or -ENODEV. */
int op_event_part_for(struct op_event_site site, const struct op_event *event, uint32_t cpu);

/** Open the part for the scope's CPU. Returns -ENODEV if there is none, as for an offline CPU. */
int op_event_open_on_cpu(const struct op_event *event, struct perf_event_attr *attr,
			 struct op_scope scope);

/** Say why op_event_open() returned @code for event @name, and what would fix it. */
int op_event_explain(int code, const char *name, const struct perf_event_attr *attr,
		     struct op_scope scope, struct op_error *error);

/** Whether this process may watch every task on a CPU. */
bool op_may_watch_cpus(void);

/** Whether this process may take samples inside the kernel. */
bool op_may_sample_kernel(void);

/** Fails if our monotonic clock is not the one that the kernel stamps records with. */
int op_event_check_clock(struct op_error *error);
