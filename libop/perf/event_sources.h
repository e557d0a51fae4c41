/* Where the names of events come from; only for the event_*.c files. A find function returns 1
 * after giving @event its parts, 0 if the name is not one of its own, or -errno. */
#pragma once

#include "libop/perf/event_catalog.h"

/** Gives @event a name only if that is to replace the user's spelling. */
int op_generic_find(const char *name, uint64_t unit_mask, struct op_event *event);
void op_generic_list(unsigned kinds, struct op_event_visitor visitor);

/** PMU/@terms/, which may also give @event a name and a period. */
int op_pmu_find(struct op_event_site site, const char *name, const char *terms,
		struct op_event *event, struct op_error *error);
/** An event of sysfs without its PMU's name. */
int op_pmu_find_bare(struct op_event_site site, const char *name, struct op_event *event,
		     struct op_error *error);
void op_pmu_list(struct op_event_site site, struct op_event_visitor visitor);
/** On a hybrid machine, turn a generic or raw event's one part into one for each kind of core. */
int op_pmu_spread(struct op_event_site site, struct op_event *event, struct op_error *error);
/** Confine an event's one part to the CPUs of the PMU that has its type. */
void op_pmu_bind(struct op_event_site site, struct op_event *event);
bool op_pmu_core_name(struct op_event_site site, char name[OP_EVENT_NAME_SIZE]);

/** [PMU::]NAME[:MASK...], and a @unit_mask unless that is 0. */
int op_vendor_find(const char *name, uint64_t unit_mask, struct op_event *event,
		   struct op_error *error);
void op_vendor_list(struct op_event_visitor visitor);
/** Why there are no vendor names, or NULL. */
const char *op_vendor_obstacle(void);

/** SYSTEM:NAME. Returns -EACCES if there is no telling. */
int op_trace_find(struct op_event_site site, const char *name, struct op_event *event);
void op_trace_list(struct op_event_site site, struct op_event_visitor visitor);

/** The nearest to a misspelt name among those that are offered. Set @wanted, and zero the rest. */
struct op_guess {
	const char *wanted;
	/* Empty while none is near. */
	char best[OP_EVENT_NAME_SIZE];
	size_t distance;
};

void op_guess_offer(struct op_guess *guess, const char *name);

/** Fail with "unknown event", and the nearest name that there is. */
int op_event_fail_unknown(struct op_event_site site, const char *name, struct op_error *error);

/** Call @visit for each entry of a directory that does not start with a dot, in order. */
void op_each_entry(int dir_fd, const char *path, void (*visit)(void *context, const char *name),
		   void *context);

static inline int op_event_found(struct op_event *event, uint32_t type, uint64_t config)
{
	event->parts[0] = (struct op_event_part){ .type = type, .config = { config } };
	event->part_count = 1;
	return 1;
}
