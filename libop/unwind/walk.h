/* Walking a copy of a stack, a frame at a time. It reads nothing outside the copy. */
#pragma once

#include <stdbool.h>

#include "libop/perf/record.h"
#include "libop/unwind/rule.h"

struct op_walk {
	const struct op_architecture *architecture;
	struct op_bytes stack;
	uint64_t stack_start;
	uint64_t pc;
	/* The code was interrupted at the pc, rather than being due to return there. */
	bool is_interrupted;
	/* The last step was by the frame pointer, so one of 0 ends a chain. */
	bool is_in_chain;
	/* A bit for each register whose value is known. */
	uint32_t known;
	uint64_t registers[OP_UNWIND_REGISTERS];
};

enum op_step {
	OP_STEP_TO_CALLER,
	OP_STEP_WAS_OUTERMOST,
	/* The caller's frame is beyond the copy. */
	OP_STEP_COPY_ENDS,
	/* The rule is unsupported, or needs a register that is lost. */
	OP_STEP_NO_RULE,
	/* There is no rule, and the frame pointer is not one. */
	OP_STEP_NO_FRAME_POINTER,
};

/** That of this machine; NULL if its stacks cannot be walked. */
const struct op_architecture *op_native_architecture(void);

/** Which registers a sample needs, as perf_event_attr.sample_regs_user. */
uint64_t op_walk_register_mask(const struct op_architecture *architecture);

/** Start at a sample with those registers. Returns false if it has none, or those of 32-bit code.
 */
bool op_walk_start(struct op_walk *walk, const struct op_architecture *architecture,
		   const struct op_sample *sample);

/** An address within the frame's instruction. A call can be a function's last. */
static inline uint64_t op_walk_address(const struct op_walk *walk)
{
	return walk->pc - !walk->is_interrupted;
}

/** Leave the frame by @rule, which is that of its address and from a sound table. */
enum op_step op_walk_step(struct op_walk *walk, const struct op_rule *rule);
