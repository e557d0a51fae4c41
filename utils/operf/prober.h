/* --trace: a thread's calls and returns from uprobes. The kernel cannot copy the uprobe PMU's
 * events into a child, so each thread gets its own before it runs. */
#pragma once

#include "utils/operf/probe_plan.h"
#include "utils/operf/tracer.h"

struct prober {
	struct probe_plan plan;
	uint32_t pmu;
};

/** Give @tracer this method and its layout. Fails if this kernel or user cannot have uprobes. */
int prober_set_up(struct prober *prober, struct tracer *tracer);
