/* Machine code as text, worded as objdump words it. Only opannotate links this, and libopcodes. */
#pragma once

#include "libop/base/buffer.h"
#include "libop/symbols/binary.h"

struct op_disassembler;

struct op_disassembler_options {
	/* What objdump takes after -M, or NULL. */
	const char *dialect;
	/* Appends an address that an instruction refers to. */
	void (*add_address)(void *context, uint64_t address, struct op_buffer *text);
	void *context;
};

/** The bytes and the dialect outlive the disassembler. Returns -ENOTSUP if libopcodes, as it was
 *  built, does not know the architecture. */
int op_disassembler_open(const struct op_code_bytes *code,
			 const struct op_disassembler_options *options,
			 struct op_disassembler **ret);

/** Accepts NULL. */
void op_disassembler_close(struct op_disassembler *disassembler);

/** The file format as binutils name it, such as "elf64-x86-64". */
const char *op_disassembler_format(const struct op_disassembler *disassembler);

/** Append the instruction that starts @at bytes into the code. Returns its size: at least 1, and
 *  never beyond the code's end. */
size_t op_disassemble(struct op_disassembler *disassembler, size_t at, struct op_buffer *text);
