/* The step from a frame to its caller's, which walk.c and the BPF program both compile. Before it
 * is included, they define a struct op_walk with a member frame, and:
 *
 *   architecture_of(walk)
 *   read_word(walk, address, &word)   false if it cannot be read
 *   is_in_stack(walk, address)        whether it is in the stack that the stack pointer is in
 */
#pragma once

#include "libop/unwind/frame.h"

/* BPF has no other way to pass more than five arguments, or to fold the architecture away. */
#define STEP static inline __attribute__((always_inline))

enum {
	PC = OP_UNWIND_REGISTERS,
	WORD = sizeof(uint64_t),
	X86_64_VALUES = 17,
	/* They are in DWARF's order, with the pc last. */
	ARM64_VALUES = PC + 1,
	/* From the stack pointer at the return from a handler. */
	X86_64_SIGNALLED_AT = 40,
	ARM64_SIGNALLED_AT = 312,
};

STEP bool is_x86(const struct op_architecture *architecture)
{
	return architecture->elf_machine == op_x86_64.elf_machine;
}

/* How many values a sample, or a signal's frame, has. */
STEP uint32_t count_values(const struct op_architecture *architecture)
{
	return is_x86(architecture) ? X86_64_VALUES : ARM64_VALUES;
}

/* The modulo is for the verifier: numbers are in range. */
STEP bool read_register(const struct op_frame *frame, uint32_t number, uint64_t *ret)
{
	*ret = frame->registers[number % OP_UNWIND_REGISTERS];
	return frame->known >> number % OP_UNWIND_REGISTERS & 1;
}

STEP void set_register(struct op_frame *frame, uint32_t number, uint64_t value)
{
	if (number == PC) {
		frame->pc = value;
		return;
	}
	frame->registers[number % OP_UNWIND_REGISTERS] = value;
	frame->known |= 1U << number % OP_UNWIND_REGISTERS;
}

/* Even where it is not known, it is no higher than this. */
STEP uint64_t stack_pointer_of(const struct op_walk *walk)
{
	return walk->frame.registers[architecture_of(walk)->stack_pointer];
}

STEP enum op_step return_to(struct op_walk *walk, uint64_t address)
{
	walk->frame.pc = address & architecture_of(walk)->address_mask;
	walk->frame.is_interrupted = false;
	return walk->frame.pc ? OP_STEP_TO_CALLER : OP_STEP_WAS_OUTERMOST;
}

STEP enum op_step follow_frame_pointer(struct op_walk *walk)
{
	const struct op_architecture *architecture = architecture_of(walk);
	struct op_frame *frame = &walk->frame;
	uint8_t frame_pointer = architecture->saved[OP_SAVED_FRAME_POINTER];
	uint64_t record;
	uint64_t outer;
	uint64_t address;

	if (!read_register(frame, frame_pointer, &record))
		return OP_STEP_NO_RULE;
	if (record % WORD || record < stack_pointer_of(walk))
		return record || !frame->is_in_chain ? OP_STEP_NO_FRAME_POINTER
						     : OP_STEP_WAS_OUTERMOST;
	if (!is_in_stack(walk, record) || !read_word(walk, record, &outer) ||
	    !read_word(walk, record + WORD, &address))
		return frame->is_in_chain ? OP_STEP_STACK_ENDS : OP_STEP_NO_FRAME_POINTER;
	if (!address && !frame->is_in_chain)
		return OP_STEP_NO_FRAME_POINTER;
	frame->known = 0;
	frame->is_in_chain = true;
	set_register(frame, frame_pointer, outer);
	/* On arm64 a function can keep its record anywhere in its frame. */
	frame->registers[architecture->stack_pointer] = record + 2 * (uint64_t)WORD;
	frame->known |= (uint32_t)is_x86(architecture) << architecture->stack_pointer;
	return return_to(walk, address);
}

STEP enum op_step leave_handler(struct op_walk *walk)
{
	static const uint8_t x86_64_order[X86_64_VALUES] = { 8, 9, 10, 11, 12, 13, 14, 15, 5,
							     4, 6, 3,  1,  0,  2,  7,  PC };
	const struct op_architecture *architecture = architecture_of(walk);
	uint64_t at;

	if (!read_register(&walk->frame, architecture->stack_pointer, &at))
		return OP_STEP_NO_RULE;
	at += is_x86(architecture) ? X86_64_SIGNALLED_AT : ARM64_SIGNALLED_AT;
	walk->frame.known = 0;
	walk->frame.is_interrupted = true;
	for (uint32_t i = 0; i < count_values(architecture); i++, at += WORD) {
		uint64_t value;

		if (!read_word(walk, at, &value))
			return OP_STEP_STACK_ENDS;
		set_register(&walk->frame, is_x86(architecture) ? x86_64_order[i] : i, value);
	}
	return OP_STEP_TO_CALLER;
}

STEP enum op_step find_frame_address(struct op_walk *walk, const struct op_rule *rule,
				     uint64_t *ret)
{
	const struct op_architecture *architecture = architecture_of(walk);

	if (read_register(&walk->frame, rule->base, ret)) {
		*ret += (uint64_t)rule->offset;
	} else if (rule->kind == OP_RULE_OFFSET && rule->base == architecture->stack_pointer &&
		   rule->places[OP_SAVED_FRAME_POINTER] == OP_PLACE_FROM_FRAME_ADDRESS &&
		   rule->numbers[OP_SAVED_RETURN_ADDRESS] ==
			   (int64_t)rule->numbers[OP_SAVED_FRAME_POINTER] + WORD &&
		   read_register(&walk->frame, architecture->saved[OP_SAVED_FRAME_POINTER], ret)) {
		/* The function has a frame record, and the frame pointer leads to it. */
		*ret -= (uint64_t)rule->numbers[OP_SAVED_FRAME_POINTER];
	} else {
		return OP_STEP_NO_RULE;
	}
	if (rule->kind == OP_RULE_PLT && (int16_t)(walk->frame.pc % 16) >= rule->extra)
		*ret += WORD;
	if (rule->kind == OP_RULE_STORED) {
		if (!read_word(walk, *ret, ret))
			return OP_STEP_STACK_ENDS;
		*ret += (uint64_t)rule->extra;
	}
	return OP_STEP_TO_CALLER;
}

STEP enum op_step find_saved(struct op_walk *walk, const struct op_rule *rule, enum op_saved saved,
			     uint64_t frame_address, uint64_t *ret)
{
	const struct op_architecture *architecture = architecture_of(walk);
	const struct op_frame *frame = &walk->frame;
	uint64_t address = frame_address;

	if (rule->places[saved] == OP_PLACE_IN_REGISTER)
		return read_register(frame, (uint32_t)rule->numbers[saved], ret) ? OP_STEP_TO_CALLER
										 : OP_STEP_NO_RULE;
	if (rule->places[saved] == OP_PLACE_LOST ||
	    (rule->places[saved] == OP_PLACE_FROM_FRAME_POINTER &&
	     !read_register(frame, architecture->saved[OP_SAVED_FRAME_POINTER], &address)))
		return OP_STEP_NO_RULE;
	address += (uint64_t)rule->numbers[saved];
	/* An epilogue need not say that it has popped a register. */
	if (frame->is_interrupted && address < stack_pointer_of(walk))
		return read_register(frame, architecture->saved[saved], ret) ? OP_STEP_TO_CALLER
									     : OP_STEP_NO_RULE;
	return read_word(walk, address, ret) ? OP_STEP_TO_CALLER : OP_STEP_STACK_ENDS;
}

STEP enum op_step follow_rule(struct op_walk *walk, const struct op_rule *rule)
{
	const struct op_architecture *architecture = architecture_of(walk);
	struct op_frame *frame = &walk->frame;
	uint64_t stack = stack_pointer_of(walk);
	uint64_t frame_address;
	uint64_t address = 0;
	uint64_t frame_pointer = 0;
	uint64_t base_pointer = 0;
	enum op_step step = find_frame_address(walk, rule, &frame_address);

	if (step != OP_STEP_TO_CALLER)
		return step;
	/* Only a function that has made no call can do without stack. */
	if (frame_address < stack || (frame_address == stack && !frame->is_interrupted))
		return OP_STEP_NO_RULE;
	step = find_saved(walk, rule, OP_SAVED_RETURN_ADDRESS, frame_address, &address);
	if (step != OP_STEP_TO_CALLER)
		return step;

	bool has_frame_pointer = find_saved(walk, rule, OP_SAVED_FRAME_POINTER, frame_address,
					    &frame_pointer) == OP_STEP_TO_CALLER;
	bool has_base_pointer = find_saved(walk, rule, OP_SAVED_BASE_POINTER, frame_address,
					   &base_pointer) == OP_STEP_TO_CALLER;

	frame->known = 0;
	set_register(frame, architecture->stack_pointer, frame_address);
	if (has_frame_pointer)
		set_register(frame, architecture->saved[OP_SAVED_FRAME_POINTER], frame_pointer);
	if (has_base_pointer)
		set_register(frame, architecture->saved[OP_SAVED_BASE_POINTER], base_pointer);
	return return_to(walk, address);
}

STEP enum op_step step_by(struct op_walk *walk, const struct op_rule *rule)
{
	if (rule->kind == OP_RULE_FRAME_POINTER)
		return follow_frame_pointer(walk);
	walk->frame.is_in_chain = false;
	if (rule->kind == OP_RULE_SIGNAL)
		return leave_handler(walk);
	if (rule->kind == OP_RULE_OUTERMOST)
		return OP_STEP_WAS_OUTERMOST;
	return rule->kind == OP_RULE_UNSUPPORTED ? OP_STEP_NO_RULE : follow_rule(walk, rule);
}
