/* Brings perf's copies of stacks into a form that the recorder takes: with our choice of registers,
 * or else as a chain that is cut. */
#pragma once

#include "libop/control/settings.h"
#include "libop/perf/data/facts.h"
#include "libop/unwind/rule.h"

/** Holds what a sample points to after stacks_adapt(). All zeros is ready for use. */
struct stacks {
	uint64_t registers[OP_UNWIND_REGISTERS + 1];
	uint64_t chain[OP_MAX_DEPTH];
	/* Copies that are of another architecture, or lack registers. */
	uint64_t unwalkable;
};

/** The most frames in the event's stacks, or 0; and in the kernel's chains among them. */
uint32_t stacks_depth(const struct op_data_event *event);
uint32_t stacks_chain_depth(const struct op_data_event *event);

void stacks_adapt(struct stacks *stacks, const struct op_data_facts *facts,
		  const struct op_data_event *event, struct op_sample *sample);
