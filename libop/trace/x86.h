/* Which x86 instructions are branches, and of which kind. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { OP_X86_LONGEST = 15 };

enum op_x86_kind {
	OP_X86_OTHER,
	OP_X86_CALL,
	OP_X86_RETURN,
	OP_X86_JUMP,
	OP_X86_CONDITIONAL,
	OP_X86_SYSTEM_CALL,
	/* iret, sysret and sysexit. */
	OP_X86_SYSTEM_RETURN,
};

struct op_x86_branch {
	enum op_x86_kind kind;
	/* 0 for another instruction. */
	unsigned size;
	/* A direct branch goes so far from its own end. */
	bool is_direct;
	int32_t distance;
};

/** The instruction that starts the @size @bytes. One that is cut short is no branch. */
struct op_x86_branch op_x86_decode(const uint8_t *bytes, size_t size, bool is_64_bit);
