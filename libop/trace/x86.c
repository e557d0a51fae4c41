#include "libop/trace/x86.h"

#include <string.h>
#include <sys/param.h>

#include "libop/base/cursor.h"

static uint8_t next_byte(struct op_cursor *code)
{
	uint8_t byte = 0;

	op_cursor_copy(code, &byte, 1);
	return byte;
}

static bool is_prefix(uint8_t byte, bool is_64_bit)
{
	static const uint8_t legacy[] = { 0x26, 0x2e, 0x36, 0x3e, 0x64, 0x65,
					  0x66, 0x67, 0xf0, 0xf2, 0xf3 };

	return memchr(legacy, byte, sizeof(legacy)) || (is_64_bit && byte >> 4 == 4);
}

static struct op_x86_branch direct(struct op_cursor *code, enum op_x86_kind kind, bool is_short)
{
	struct op_x86_branch branch = { .kind = kind, .is_direct = true };

	if (is_short)
		branch.distance = (next_byte(code) ^ 0x80) - 0x80;
	else
		op_cursor_copy(code, &branch.distance, sizeof(branch.distance));
	return branch;
}

static enum op_x86_kind indirect(struct op_cursor *code)
{
	uint8_t modrm = next_byte(code);
	unsigned mode = modrm >> 6;
	unsigned operation = modrm >> 3 & 7;
	unsigned base = modrm & 7;

	if (mode != 3 && base == 4)
		base = next_byte(code) & 7;
	for (unsigned left = mode == 1				 ? 1
			     : mode == 2 || (!mode && base == 5) ? 4
								 : 0;
	     left; left--)
		next_byte(code);
	return operation == 2 ? OP_X86_CALL : operation == 4 ? OP_X86_JUMP : OP_X86_OTHER;
}

static enum op_x86_kind kind_of(struct op_cursor *code, unsigned opcode)
{
	switch (opcode) {
	case 0xc2:
		next_byte(code);
		next_byte(code);
		return OP_X86_RETURN;
	case 0xc3:
		return OP_X86_RETURN;
	case 0xff:
		return indirect(code);
	case 0xcd:
		next_byte(code);
		return OP_X86_SYSTEM_CALL;
	case 0x0f05:
	case 0x0f34:
		return OP_X86_SYSTEM_CALL;
	case 0xcf:
	case 0x0f07:
	case 0x0f35:
		return OP_X86_SYSTEM_RETURN;
	default:
		return OP_X86_OTHER;
	}
}

struct op_x86_branch op_x86_decode(const uint8_t *bytes, size_t size, bool is_64_bit)
{
	size = MIN(size, OP_X86_LONGEST);

	struct op_cursor code = op_cursor_over(bytes, size);
	struct op_x86_branch branch = { 0 };
	uint8_t first = next_byte(&code);

	while (is_prefix(first, is_64_bit))
		first = next_byte(&code);

	unsigned opcode = first == 0x0f ? 0x0f00U | next_byte(&code) : first;

	if (opcode == 0xe8)
		branch = direct(&code, OP_X86_CALL, false);
	else if (opcode == 0xe9 || opcode == 0xeb)
		branch = direct(&code, OP_X86_JUMP, opcode == 0xeb);
	else if (opcode >> 4 == 7 || opcode >> 2 == 0xe0 >> 2 || opcode >> 4 == 0xf8)
		branch = direct(&code, OP_X86_CONDITIONAL, first != 0x0f);
	else
		branch.kind = kind_of(&code, opcode);
	if (code.failed || branch.kind == OP_X86_OTHER)
		return (struct op_x86_branch){ 0 };
	branch.size = (unsigned)(size - code.left);
	return branch;
}
