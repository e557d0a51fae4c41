#include "libop/unwind/walk.h"

#include <elf.h>
#include <string.h>

#include "libop/base/cleanup.h"

enum { PC = OP_UNWIND_REGISTERS, WORD = sizeof(uint64_t) };

/* The DWARF number of each value, in the order of a sample and in that of a signal's frame. */
static const uint8_t x86_64_sampled[] = {
	0, 3, 2, 1, 4, 5, 6, 7, PC, 8, 9, 10, 11, 12, 13, 14, 15
};
static const uint8_t x86_64_signalled[] = {
	8, 9, 10, 11, 12, 13, 14, 15, 5, 4, 6, 3, 1, 0, 2, 7, PC
};

enum {
	X86_64_SAMPLED_MASK = 0xff01ff,
	/* From the stack pointer at the return from a handler. */
	X86_64_SIGNALLED_AT = 40,
	ARM64_SIGNALLED_AT = 312,
	/* Both orders are DWARF's, with the pc last. */
	ARM64_VALUES = PC + 1,
};

const struct op_architecture *op_native_architecture(void)
{
#if defined(__x86_64__)
	return &op_x86_64;
#elif defined(__aarch64__)
	return &op_arm64;
#else
	return NULL;
#endif
}

static bool is_x86(const struct op_architecture *architecture)
{
	return architecture->elf_machine == EM_X86_64;
}

static size_t count_values(const struct op_architecture *architecture)
{
	return is_x86(architecture) ? OP_COUNT_OF(x86_64_sampled) : ARM64_VALUES;
}

uint64_t op_walk_register_mask(const struct op_architecture *architecture)
{
	return is_x86(architecture) ? X86_64_SAMPLED_MASK : (UINT64_C(1) << ARM64_VALUES) - 1;
}

static void take_registers(struct op_walk *walk, const void *values, const uint8_t *x86_64_order)
{
	walk->known = 0;
	walk->is_interrupted = true;
	for (size_t i = 0; i < count_values(walk->architecture); i++) {
		size_t number = is_x86(walk->architecture) ? x86_64_order[i] : i;

		memcpy(number == PC ? &walk->pc : &walk->registers[number],
		       (const char *)values + i * WORD, WORD);
		walk->known |= number == PC ? 0 : 1U << number;
	}
}

bool op_walk_start(struct op_walk *walk, const struct op_architecture *architecture,
		   const struct op_sample *sample)
{
	if (sample->user_registers.abi != PERF_SAMPLE_REGS_ABI_64 ||
	    sample->user_registers.values.count != count_values(architecture))
		return false;
	walk->architecture = architecture;
	walk->is_in_chain = false;
	take_registers(walk, sample->user_registers.values.words, x86_64_sampled);
	walk->stack = sample->user_stack;
	walk->stack_start = walk->registers[architecture->stack_pointer];
	return true;
}

static const void *copy_of(const struct op_walk *walk, uint64_t address, size_t size)
{
	uint64_t into = address - walk->stack_start;

	return into < walk->stack.size && size <= walk->stack.size - into ? walk->stack.data + into
									  : NULL;
}

static bool read_word(const struct op_walk *walk, uint64_t address, uint64_t *ret)
{
	const void *word = copy_of(walk, address, WORD);

	if (word)
		memcpy(ret, word, WORD);
	return word;
}

static bool read_register(const struct op_walk *walk, uint32_t number, uint64_t *ret)
{
	*ret = walk->registers[number];
	return walk->known >> number & 1;
}

static void set_register(struct op_walk *walk, uint32_t number, uint64_t value)
{
	walk->registers[number] = value;
	walk->known |= 1U << number;
}

static enum op_step return_to(struct op_walk *walk, uint64_t address)
{
	walk->pc = address & walk->architecture->address_mask;
	walk->is_interrupted = false;
	return walk->pc ? OP_STEP_TO_CALLER : OP_STEP_WAS_OUTERMOST;
}

static enum op_step follow_frame_pointer(struct op_walk *walk)
{
	const struct op_architecture *architecture = walk->architecture;
	uint8_t frame_pointer = architecture->saved[OP_SAVED_FRAME_POINTER];
	uint64_t frame;
	uint64_t outer;
	uint64_t address;

	if (!read_register(walk, frame_pointer, &frame))
		return OP_STEP_NO_RULE;
	/* The stack pointer, known or not, is no higher than this frame. */
	if (frame % WORD || frame < walk->registers[architecture->stack_pointer])
		return frame || !walk->is_in_chain ? OP_STEP_NO_FRAME_POINTER
						   : OP_STEP_WAS_OUTERMOST;
	if (!read_word(walk, frame, &outer) || !read_word(walk, frame + WORD, &address))
		return walk->is_in_chain ? OP_STEP_COPY_ENDS : OP_STEP_NO_FRAME_POINTER;
	if (!address && !walk->is_in_chain)
		return OP_STEP_NO_FRAME_POINTER;
	walk->known = 0;
	walk->is_in_chain = true;
	set_register(walk, frame_pointer, outer);
	/* On arm64 a function can keep its record anywhere in its frame. */
	walk->registers[architecture->stack_pointer] = frame + 2 * (uint64_t)WORD;
	walk->known |= (uint32_t)is_x86(architecture) << architecture->stack_pointer;
	return return_to(walk, address);
}

static enum op_step leave_handler(struct op_walk *walk)
{
	const struct op_architecture *architecture = walk->architecture;
	uint64_t stack;

	if (!read_register(walk, architecture->stack_pointer, &stack))
		return OP_STEP_NO_RULE;

	const void *values = copy_of(
		walk, stack + (is_x86(architecture) ? X86_64_SIGNALLED_AT : ARM64_SIGNALLED_AT),
		count_values(architecture) * WORD);

	if (!values)
		return OP_STEP_COPY_ENDS;
	take_registers(walk, values, x86_64_signalled);
	return OP_STEP_TO_CALLER;
}

static enum op_step find_frame_address(const struct op_walk *walk, const struct op_rule *rule,
				       uint64_t *ret)
{
	const struct op_architecture *architecture = walk->architecture;

	if (read_register(walk, rule->base, ret)) {
		*ret += (uint64_t)rule->offset;
	} else if (rule->kind == OP_RULE_OFFSET && rule->base == architecture->stack_pointer &&
		   rule->places[OP_SAVED_FRAME_POINTER] == OP_PLACE_FROM_FRAME_ADDRESS &&
		   rule->numbers[OP_SAVED_RETURN_ADDRESS] ==
			   rule->numbers[OP_SAVED_FRAME_POINTER] + WORD &&
		   read_register(walk, architecture->saved[OP_SAVED_FRAME_POINTER], ret)) {
		/* The function has a frame record, and the frame pointer leads to it. */
		*ret -= (uint64_t)rule->numbers[OP_SAVED_FRAME_POINTER];
	} else {
		return OP_STEP_NO_RULE;
	}
	if (rule->kind == OP_RULE_PLT && (int16_t)(walk->pc % 16) >= rule->extra)
		*ret += WORD;
	if (rule->kind == OP_RULE_STORED) {
		if (!read_word(walk, *ret, ret))
			return OP_STEP_COPY_ENDS;
		*ret += (uint64_t)rule->extra;
	}
	return OP_STEP_TO_CALLER;
}

static enum op_step find_saved(const struct op_walk *walk, const struct op_rule *rule,
			       enum op_saved saved, uint64_t frame_address, uint64_t *ret)
{
	const struct op_architecture *architecture = walk->architecture;
	uint64_t address = frame_address;

	if (rule->places[saved] == OP_PLACE_IN_REGISTER)
		return read_register(walk, (uint32_t)rule->numbers[saved], ret) ? OP_STEP_TO_CALLER
										: OP_STEP_NO_RULE;
	if (rule->places[saved] == OP_PLACE_LOST ||
	    (rule->places[saved] == OP_PLACE_FROM_FRAME_POINTER &&
	     !read_register(walk, architecture->saved[OP_SAVED_FRAME_POINTER], &address)))
		return OP_STEP_NO_RULE;
	address += (uint64_t)rule->numbers[saved];
	/* An epilogue need not say that it has popped a register. */
	if (walk->is_interrupted && address < walk->registers[architecture->stack_pointer])
		return read_register(walk, architecture->saved[saved], ret) ? OP_STEP_TO_CALLER
									    : OP_STEP_NO_RULE;
	return read_word(walk, address, ret) ? OP_STEP_TO_CALLER : OP_STEP_COPY_ENDS;
}

static enum op_step follow_rule(struct op_walk *walk, const struct op_rule *rule)
{
	const struct op_architecture *architecture = walk->architecture;
	uint64_t stack = walk->registers[architecture->stack_pointer];
	uint64_t values[OP_SAVED_COUNT];
	enum op_step found[OP_SAVED_COUNT];
	uint64_t frame_address;
	enum op_step step = find_frame_address(walk, rule, &frame_address);

	if (step != OP_STEP_TO_CALLER)
		return step;
	/* Only a function that has made no call can do without stack. */
	if (frame_address < stack || (frame_address == stack && !walk->is_interrupted))
		return OP_STEP_NO_RULE;
	for (enum op_saved saved = 0; saved < OP_SAVED_COUNT; saved++)
		found[saved] = find_saved(walk, rule, saved, frame_address, &values[saved]);
	if (found[OP_SAVED_RETURN_ADDRESS] != OP_STEP_TO_CALLER)
		return found[OP_SAVED_RETURN_ADDRESS];
	walk->known = 0;
	set_register(walk, architecture->stack_pointer, frame_address);
	for (enum op_saved saved = OP_SAVED_FRAME_POINTER; saved < OP_SAVED_COUNT; saved++)
		if (found[saved] == OP_STEP_TO_CALLER)
			set_register(walk, architecture->saved[saved], values[saved]);
	return return_to(walk, values[OP_SAVED_RETURN_ADDRESS]);
}

enum op_step op_walk_step(struct op_walk *walk, const struct op_rule *rule)
{
	if (rule->kind == OP_RULE_FRAME_POINTER)
		return follow_frame_pointer(walk);
	walk->is_in_chain = false;
	if (rule->kind == OP_RULE_SIGNAL)
		return leave_handler(walk);
	if (rule->kind == OP_RULE_OUTERMOST)
		return OP_STEP_WAS_OUTERMOST;
	return rule->kind == OP_RULE_UNSUPPORTED ? OP_STEP_NO_RULE : follow_rule(walk, rule);
}
