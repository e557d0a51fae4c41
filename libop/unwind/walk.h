/* Walking a copy of a stack, a frame at a time. It reads nothing outside the copy. */
#pragma once

#include "libop/perf/record.h"
#include "libop/unwind/frame.h"

struct op_walk {
	const struct op_architecture *architecture;
	struct op_bytes stack;
	uint64_t stack_start;
	struct op_frame frame;
	/* A second piece of the stack, which the caller may add. */
	struct op_bytes outer;
	uint64_t outer_start;
};

/** That of this machine; NULL if its stacks cannot be walked. */
const struct op_architecture *op_native_architecture(void);

/** Which registers a sample needs, as perf_event_attr.sample_regs_user. */
uint64_t op_walk_register_mask(const struct op_architecture *architecture);

/** Start at a sample with those registers. False if it has none, or those of 32-bit code. */
bool op_walk_start(struct op_walk *walk, const struct op_architecture *architecture,
		   const struct op_sample *sample);

/** Go on from @frame, with a copy of the @stack from its stack pointer on. */
void op_walk_resume(struct op_walk *walk, const struct op_architecture *architecture,
		    const struct op_frame *frame, struct op_bytes stack);

/** Leave the frame by @rule, which is that of its address and from a sound table. */
enum op_step op_walk_step(struct op_walk *walk, const struct op_rule *rule);
