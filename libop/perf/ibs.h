/* AMD's instruction-based sampling: one record tells of many things that befell one fetch or
 * operation. Each of those is a derived event. */
#pragma once

#include "libop/perf/extras.h"

#define OP_IBS_PREFIX "IBS_"

enum { OP_IBS_EVENTS = 44 };

struct op_ibs_finding {
	/* Below OP_IBS_EVENTS. */
	uint32_t event;
	/* How long it took; 0 for an event that is not timed. */
	uint32_t cycles;
};

const char *op_ibs_event_name(uint32_t event);

/** Returns how many events the record has: none if it is too short, or not of IBS. */
size_t op_ibs_derive(enum op_raw_kind kind, struct op_bytes raw,
		     struct op_ibs_finding findings[OP_IBS_EVENTS]);
