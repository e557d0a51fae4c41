/* How to get from a frame to its caller's. Registers have their DWARF numbers. */
#pragma once

#include <stdint.h>

enum op_rule_kind {
	/* Nothing is known of the code, so the frame pointer is all there is. */
	OP_RULE_FRAME_POINTER,
	/* The frame address, the caller's stack pointer, is a register plus an offset... */
	OP_RULE_OFFSET,
	/* ...or is stored there, less the extra: a realigned stack... */
	OP_RULE_STORED,
	/* ...or is 8 more from the extra-th byte of each 16: x86-64's PLT. */
	OP_RULE_PLT,
	/* The kernel has saved all registers of the code that a signal interrupted. */
	OP_RULE_SIGNAL,
	OP_RULE_OUTERMOST,
	/* The code has a description that no rule can express. */
	OP_RULE_UNSUPPORTED,
	OP_RULE_KINDS,
};

/** What is recovered of a caller, beside its stack pointer. */
enum op_saved {
	OP_SAVED_RETURN_ADDRESS,
	OP_SAVED_FRAME_POINTER,
	/* Some code counts its frame from this one: the dynamic linker's, for one. */
	OP_SAVED_BASE_POINTER,
	OP_SAVED_COUNT,
};

/** Where such a value is, given a number. */
enum op_place_kind {
	OP_PLACE_LOST,
	OP_PLACE_IN_REGISTER,
	/* In memory, so many bytes from the frame address or the frame pointer. */
	OP_PLACE_FROM_FRAME_ADDRESS,
	OP_PLACE_FROM_FRAME_POINTER,
	OP_PLACE_KINDS,
};

struct op_rule {
	uint8_t kind;
	uint8_t base;
	int16_t extra;
	int32_t offset;
	/* By enum op_saved. */
	int32_t numbers[OP_SAVED_COUNT];
	uint8_t places[OP_SAVED_COUNT];
	uint8_t reserved;
};

_Static_assert(sizeof(struct op_rule) == 24, "stored as it is");

enum { OP_UNWIND_REGISTERS = 32 };

/** What differs between instruction sets. */
struct op_architecture {
	uint16_t elf_machine;
	uint8_t stack_pointer;
	/* By enum op_saved. The return address has a register only where calls put it in one. */
	uint8_t saved[OP_SAVED_COUNT];
	/* Of a return address, without a signature. */
	uint64_t address_mask;
};

static const struct op_architecture op_x86_64 = { 62, 7, { 16, 6, 3 }, UINT64_MAX };
static const struct op_architecture op_arm64 = { 183, 31, { 30, 29, 19 }, UINT64_MAX >> 16 };
