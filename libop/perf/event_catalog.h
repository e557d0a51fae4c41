/* The events that a machine has names for, whether or not they open. */
#pragma once

#include "libop/perf/event.h"

enum op_event_kind {
	OP_EVENT_SOFTWARE = 1,
	OP_EVENT_HARDWARE = 2,
	OP_EVENT_CACHE = 4,
	/* Other names for those three, OProfile's among them. */
	OP_EVENT_ALIAS = 8,
	OP_EVENT_PMU = 16,
	OP_EVENT_VENDOR = 32,
	OP_EVENT_TRACEPOINT = 64,
	OP_EVENT_ANY = 127,
};

/** Valid during the visit. */
struct op_event_entry {
	enum op_event_kind kind;
	/* As op_event_parse() takes it. */
	const char *name;
	const char *description;
};

struct op_event_visitor {
	void (*visit)(void *context, const struct op_event_entry *entry);
	void *context;
};

/** Visit the events of these @kinds, kind by kind. What cannot be read is left out. */
void op_events_list(struct op_event_site site, unsigned kinds, struct op_event_visitor visitor);

/** The unit mask that OProfile gives the event @name by default, if it is one of its common names.
 */
uint64_t op_events_default_mask(const char *name);

/** The name of the cores' PMU in libpfm4. Returns false if there is none. */
bool op_events_vendor_model(char name[OP_EVENT_NAME_SIZE]);

/** The same, or else its name in sysfs. */
bool op_events_cpu_type(struct op_event_site site, char name[OP_EVENT_NAME_SIZE]);

/** The root of tracefs as a descriptor, or -errno. If it is not mounted, that is a mount which
 *  nobody else sees. */
int op_tracefs_open(struct op_event_site site);
