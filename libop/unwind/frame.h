/* A frame of a stack that is being walked. Shared with the BPF program. */
#pragma once

#include <stdbool.h>

#include "libop/unwind/rule.h"

struct op_frame {
	uint64_t pc;
	/* A bit for each register whose value is known. */
	uint32_t known;
	/* The code was interrupted at the pc, rather than being due to return there. */
	bool is_interrupted;
	/* The last step was by the frame pointer, so one of 0 ends a chain. */
	bool is_in_chain;
	uint64_t registers[OP_UNWIND_REGISTERS];
};

enum op_step {
	OP_STEP_TO_CALLER,
	OP_STEP_WAS_OUTERMOST,
	/* The caller's frame is beyond what can be read of the stack. */
	OP_STEP_STACK_ENDS,
	/* The rule is unsupported, or needs a register that is lost. */
	OP_STEP_NO_RULE,
	/* There is no rule, and the frame pointer is not one. */
	OP_STEP_NO_FRAME_POINTER,
};

/** An address within the frame's instruction. A call can be a function's last. */
static inline uint64_t op_frame_address(const struct op_frame *frame)
{
	return frame->pc - !frame->is_interrupted;
}

/** The address that stands for the frame in a stack. Nothing has called the code that a signal
 *  handler returns to. */
static inline uint64_t op_frame_place(const struct op_frame *frame, const struct op_rule *rule)
{
	return rule->kind == OP_RULE_SIGNAL ? frame->pc : op_frame_address(frame);
}
