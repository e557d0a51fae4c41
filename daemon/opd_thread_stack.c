#include "daemon/opd_thread_stack.h"

#include <errno.h>
#include <sys/param.h>

/* So many calls are searched for the one that a branch belongs to. */
enum { LONGEST_SEARCH = 4096 };

void opd_thread_stack_free(struct opd_thread_stack *stack)
{
	op_array_free(&stack->open);
}

/* All zeros if there is none. */
static const struct opd_open_call *top_of(const struct opd_thread_stack *stack)
{
	static const struct opd_open_call none;

	return stack->open.count ? &stack->open.items[stack->open.count - 1] : &none;
}

static void pop(struct opd_thread_stack *stack, bool has_returned, struct opd_call_sink sink)
{
	const struct opd_open_call *top = &stack->open.items[stack->open.count - 1];
	struct opd_call call = {
		.path = stack->open.items,
		.depth = stack->open.count,
		.total = stack->clock - top->start,
		.self = stack->clock - top->start - top->in_callees,
		.branches = stack->branches - top->branches_before,
		.has_returned = has_returned,
	};

	if (!top->is_inherited)
		sink.take(sink.context, &call);
	if (--stack->open.count)
		stack->open.items[stack->open.count - 1].in_callees += call.total;
}

static void pop_to(struct opd_thread_stack *stack, size_t depth, bool have_returned,
		   struct opd_call_sink sink)
{
	while (stack->open.count > depth)
		pop(stack, have_returned, sink);
}

void opd_thread_stack_flush(struct opd_thread_stack *stack, struct opd_call_sink sink)
{
	pop_to(stack, 0, false, sink);
}

/* End the calls whose frames lay below @sp: longjmp or an exception has passed them. */
static void unwind(struct opd_thread_stack *stack, const struct op_branch *branch, uint64_t sp,
		   struct opd_call_sink sink)
{
	for (const struct opd_open_call *top = top_of(stack);
	     top->in_kernel == branch->in_kernel && top->sp && top->sp < sp; top = top_of(stack))
		pop(stack, false, sink);
}

static enum opd_branch_outcome push(struct opd_thread_stack *stack, const struct op_branch *branch,
				    struct opd_open_call call, struct opd_call_sink sink)
{
	bool has_room = stack->open.count < OPD_DEEPEST_STACK && op_array_reserve(&stack->open, 1);

	if (!has_room)
		opd_thread_stack_flush(stack, sink);
	call.function = branch->to;
	call.in_kernel = branch->in_kernel;
	call.start = stack->clock;
	call.branches_before = stack->branches;
	call.is_tail &= stack->open.count > 0;
	return op_array_push(&stack->open, call) && has_room ? OPD_BRANCH_FOLLOWED
							     : OPD_BRANCH_BROKE_STACK;
}

static enum opd_branch_outcome on_call(struct opd_thread_stack *stack,
				       const struct op_branch *branch, struct opd_call_sink sink)
{
	/* Code calls the next instruction to learn its address, and never returns from that. */
	if (branch->to == branch->return_to)
		return OPD_BRANCH_FOLLOWED;
	if (branch->sp)
		unwind(stack, branch, branch->sp + 1, sink);
	return push(stack, branch,
		    (struct opd_open_call){ .return_to = branch->return_to, .sp = branch->sp },
		    sink);
}

static enum opd_branch_outcome on_tail_call(struct opd_thread_stack *stack,
					    const struct op_branch *branch,
					    struct opd_call_sink sink)
{
	unwind(stack, branch, branch->sp, sink);

	const struct opd_open_call *top = top_of(stack);
	struct opd_open_call call = { .sp = branch->sp, .is_tail = true };

	/* A loop, or a jump with the frame still in place, as to a function's cold part. */
	if (top->function == branch->to || (top->sp && branch->sp && top->sp != branch->sp))
		return OPD_BRANCH_FOLLOWED;
	if (stack->open.count) {
		call.return_to = top->return_to;
		call.sp = top->sp;
	}
	/* Functions that jump to each other in a circle must not pile up. */
	for (size_t depth = stack->open.count, left = LONGEST_SEARCH; depth && left;
	     depth--, left--) {
		const struct opd_open_call *earlier = &stack->open.items[depth - 1];

		if (earlier->function == branch->to) {
			call.is_tail = earlier->is_tail;
			pop_to(stack, depth - 1, true, sink);
			break;
		}
		if (!earlier->is_tail)
			break;
	}
	return push(stack, branch, call, sink);
}

static bool is_return_of(const struct opd_open_call *call, const struct op_branch *branch)
{
	return (!call->sp || !branch->sp || call->sp == branch->sp) &&
	       (branch->function ? call->function == branch->function
				 : call->return_to == branch->to);
}

/* The depth of the call that returns, or 0. */
static size_t find_call(const struct opd_thread_stack *stack, const struct op_branch *branch)
{
	for (size_t depth = stack->open.count, left = LONGEST_SEARCH; depth && left;
	     depth--, left--) {
		const struct opd_open_call *call = &stack->open.items[depth - 1];

		if (call->is_kernel_entry || call->in_kernel != branch->in_kernel ||
		    (branch->sp && call->sp > branch->sp))
			break;
		if (is_return_of(call, branch))
			return depth;
	}
	return 0;
}

static enum opd_branch_outcome on_return(struct opd_thread_stack *stack,
					 const struct op_branch *branch, struct opd_call_sink sink)
{
	unwind(stack, branch, branch->sp, sink);

	size_t depth = find_call(stack, branch);

	if (!depth) {
		if (branch->sp && !branch->function)
			unwind(stack, branch, branch->sp + 1, sink);
		return OPD_BRANCH_HAD_NO_CALL;
	}
	pop_to(stack, depth, false, sink);
	/* A source that names the function reports each return of a chain of tail calls. */
	while (!branch->function && stack->open.items[depth - 1].is_tail)
		depth--;
	pop_to(stack, depth - 1, true, sink);
	return OPD_BRANCH_FOLLOWED;
}

/* Interrupts nest, so this ends only the innermost entry. */
static void leave_kernel(struct opd_thread_stack *stack, struct opd_call_sink sink)
{
	while (top_of(stack)->in_kernel) {
		bool is_entry = top_of(stack)->is_kernel_entry;

		pop(stack, is_entry, sink);
		if (is_entry)
			break;
	}
}

enum opd_branch_outcome opd_thread_stack_follow(struct opd_thread_stack *stack,
						const struct op_branch *branch,
						struct opd_call_sink sink)
{
	if (branch->kind == OP_BRANCH_GAP) {
		opd_thread_stack_flush(stack, sink);
		return OPD_BRANCH_BROKE_STACK;
	}
	stack->clock = MAX(stack->clock, branch->clock);
	stack->branches += branch->taken;
	if (branch->kind == OP_BRANCH_TRACE_END) {
		stack->resumes_at = branch->to;
		return OPD_BRANCH_FOLLOWED;
	}
	if (branch->kind == OP_BRANCH_LEAVE_KERNEL)
		leave_kernel(stack, sink);
	while (!branch->in_kernel && top_of(stack)->in_kernel)
		pop(stack, false, sink);

	switch (branch->kind) {
	case OP_BRANCH_CALL:
		return on_call(stack, branch, sink);
	case OP_BRANCH_TAIL_CALL:
		return on_tail_call(stack, branch, sink);
	case OP_BRANCH_RETURN:
		return on_return(stack, branch, sink);
	case OP_BRANCH_ENTER_KERNEL:
		return push(stack, branch, (struct opd_open_call){ .is_kernel_entry = true }, sink);
	case OP_BRANCH_TRACE_BEGIN:
		/* A function that is not traced has returned. */
		if (top_of(stack)->return_to == branch->to && branch->to != stack->resumes_at)
			return on_return(stack, branch, sink);
		break;
	default:
		unwind(stack, branch, branch->sp, sink);
	}
	return OPD_BRANCH_FOLLOWED;
}

int opd_thread_stack_inherit(struct opd_thread_stack *child, const struct opd_thread_stack *parent)
{
	OP_FOR_EACH (call, &parent->open) {
		struct opd_open_call copy = *call;

		copy.is_inherited = true;
		copy.start = copy.branches_before = copy.in_callees = 0;
		if (!op_array_push(&child->open, copy))
			return -ENOMEM;
	}
	return 0;
}

size_t opd_thread_stack_chain(const struct opd_thread_stack *stack, uint64_t ip, uint64_t *chain,
			      size_t most)
{
	size_t count = 0;

	if (most)
		chain[count++] = ip;
	for (size_t depth = stack->open.count; depth-- && count < most;) {
		const struct opd_open_call *call = &stack->open.items[depth];

		if (call->return_to && !call->is_tail)
			chain[count++] = call->return_to;
	}
	return count;
}
