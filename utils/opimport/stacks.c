#include "utils/opimport/stacks.h"

#include <elf.h>
#include <sys/param.h>

#include "libop/unwind/walk.h"

/* In no mapping, so that a stack is cut there. */
enum { NOWHERE = 2 };

static bool has_calls_as_branches(const struct op_data_event *event)
{
	return (event->attr.sample_type & PERF_SAMPLE_BRANCH_STACK) &&
	       (event->attr.branch_sample_type & PERF_SAMPLE_BRANCH_CALL_STACK);
}

uint32_t stacks_chain_depth(const struct op_data_event *event)
{
	uint32_t depth = event->attr.sample_max_stack;

	return depth ? MIN(depth, OP_MAX_DEPTH) : PERF_MAX_STACK_DEPTH;
}

uint32_t stacks_depth(const struct op_data_event *event)
{
	if ((event->attr.sample_type & PERF_SAMPLE_STACK_USER) || has_calls_as_branches(event))
		return OP_MAX_DEPTH;
	return event->attr.sample_type & PERF_SAMPLE_CALLCHAIN ? stacks_chain_depth(event) : 0;
}

static bool is_native(const struct op_data_facts *facts)
{
	const struct op_architecture *native = op_native_architecture();

	return native && (!facts->architecture[0] ||
			  !strcmp(facts->architecture,
				  native->elf_machine == EM_X86_64 ? "x86_64" : "aarch64"));
}

static bool pick_registers(struct stacks *stacks, uint64_t mask, struct op_registers *registers)
{
	uint64_t wanted = op_walk_register_mask(op_native_architecture());
	size_t count = 0;

	if (registers->abi != PERF_SAMPLE_REGS_ABI_64 || (wanted & ~mask))
		return false;
	for (const uint64_t *value = registers->values.words; mask; mask &= mask - 1, value++)
		if (wanted & mask & -mask)
			stacks->registers[count++] = *value;
	registers->values = (struct op_words){ stacks->registers, count };
	return true;
}

/* Begin a chain with the sample's, up to its first frame in user code. Returns the length, which
 * leaves room for one more. */
static size_t start_chain(struct stacks *stacks, const struct op_sample *sample)
{
	const struct op_words *old = &sample->callchain;
	size_t count = 0;

	for (; count < MIN(old->count, OP_MAX_DEPTH - 3) && old->words[count] != PERF_CONTEXT_USER;
	     count++)
		stacks->chain[count] = old->words[count];

	bool has_user_frame = count + 1 < old->count && old->words[count] == PERF_CONTEXT_USER;

	stacks->chain[count++] = PERF_CONTEXT_USER;
	if (has_user_frame || count == 1)
		stacks->chain[count] = has_user_frame ? old->words[count] : sample->ip;
	return count + (has_user_frame || count == 1);
}

void stacks_adapt(struct stacks *stacks, const struct op_data_facts *facts,
		  const struct op_data_event *event, struct op_sample *sample)
{
	bool has_copy = (event->attr.sample_type & PERF_SAMPLE_STACK_USER) &&
			sample->user_registers.abi != PERF_SAMPLE_REGS_ABI_NONE;

	if (has_copy && is_native(facts) &&
	    pick_registers(stacks, event->layout.regs_user_mask, &sample->user_registers))
		return;
	sample->user_registers.abi = PERF_SAMPLE_REGS_ABI_NONE;
	if (!has_copy)
		return;

	size_t count = start_chain(stacks, sample);

	stacks->chain[count++] = NOWHERE;
	sample->callchain = (struct op_words){ stacks->chain, count };
	stacks->unwalkable++;
}
