/* One thread's call stack, rebuilt from its branches. Every call that is pushed is handed on
 * exactly once, when it ends, and after the calls that it made. docs/calls.md has the rules. */
#pragma once

#include "libop/base/array.h"
#include "libop/trace/branch.h"

/** A stack that would grow beyond this is taken to have had a gap. */
enum { OPD_DEEPEST_STACK = 1 << 20 };

struct opd_open_call {
	uint64_t function;
	uint64_t return_to;
	uint64_t sp;
	/* The stack's clock and branches at the call. */
	uint64_t start;
	uint64_t branches_before;
	uint64_t in_callees;
	bool in_kernel;
	bool is_kernel_entry;
	/* It returns for the call below it too. */
	bool is_tail;
	/* Made by the parent, before a fork. It is part of paths, but is not handed on. */
	bool is_inherited;
};

/** A call that has ended. */
struct opd_call {
	/* Outermost first, and last the call itself. */
	const struct opd_open_call *path;
	size_t depth;
	uint64_t total;
	uint64_t self;
	/* Taken within it and its callees, with its return. */
	uint64_t branches;
	bool has_returned;
};

struct opd_call_sink {
	void (*take)(void *context, const struct opd_call *call);
	void *context;
};

/** All zeros is an empty one. */
struct opd_thread_stack {
	OP_ARRAY(struct opd_open_call) open;
	uint64_t clock;
	uint64_t branches;
	/* From the last TRACE_END. */
	uint64_t resumes_at;
};

void opd_thread_stack_free(struct opd_thread_stack *stack);

enum opd_branch_outcome {
	OPD_BRANCH_FOLLOWED,
	OPD_BRANCH_HAD_NO_CALL,
	/* A gap, or no room for a call: all open calls have been ended. */
	OPD_BRANCH_BROKE_STACK,
};

enum opd_branch_outcome opd_thread_stack_follow(struct opd_thread_stack *stack,
						const struct op_branch *branch,
						struct opd_call_sink sink);

/** End all open calls, as of the last branch. */
void opd_thread_stack_flush(struct opd_thread_stack *stack, struct opd_call_sink sink);

/** Give the empty @child the calls of the thread that forked it. Returns 0 or -ENOMEM. */
int opd_thread_stack_inherit(struct opd_thread_stack *child, const struct opd_thread_stack *parent);

/** Sample the stack: @ip, then the known return addresses, innermost first. Returns how many of
 *  the @most words of @chain were filled. */
size_t opd_thread_stack_chain(const struct opd_thread_stack *stack, uint64_t ip, uint64_t *chain,
			      size_t most);
