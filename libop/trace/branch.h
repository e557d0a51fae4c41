/* The stream from which threads' stacks are rebuilt, whichever source saw the branches. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum op_branch_kind {
	OP_BRANCH_JUMP,
	OP_BRANCH_CALL,
	OP_BRANCH_RETURN,
	/* A jump to the start of a function. */
	OP_BRANCH_TAIL_CALL,
	/* A system call, an interrupt or a fault, where the kernel is traced; and the way back. */
	OP_BRANCH_ENTER_KERNEL,
	OP_BRANCH_LEAVE_KERNEL,
	/* The thread goes into code that is not traced, and comes out of it. */
	OP_BRANCH_TRACE_END,
	OP_BRANCH_TRACE_BEGIN,
	/* Branches are missing here. */
	OP_BRANCH_GAP,
};

/** A source leaves 0 in the addresses that it does not know. */
struct op_branch {
	enum op_branch_kind kind;
	uint32_t pid;
	uint32_t tid;
	/* Of @to. */
	bool in_kernel;
	/* The branches taken since the thread's last event, with this one; 0 if they are unseen. */
	uint32_t taken;
	/* What calls are measured by: nanoseconds, or the thread's instructions or branches. */
	uint64_t clock;
	/* In a TRACE_END, where the thread is known to go on afterwards. */
	uint64_t to;
	/* In a CALL. */
	uint64_t return_to;
	/* In a RETURN: the start of the function that returns. */
	uint64_t function;
	/* After a RETURN, the stack pointer. Otherwise what that would be after an immediate return
	 * from @to. */
	uint64_t sp;
};

/** Takes each thread's branches in order. They are valid only during the call. */
struct op_branch_sink {
	void (*take)(void *context, const struct op_branch *branch);
	void *context;
};
