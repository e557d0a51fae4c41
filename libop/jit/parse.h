/* The files in which JITs name their code: perf maps and jitdump. They are parsed piece by piece,
 * as they grow. */
#pragma once

#include "libop/base/buffer.h"
#include "libop/base/cursor.h"

enum op_jit_line_flags {
	/* It is no code but a line of the code at its address, and its name is the file. */
	OP_JIT_LINE = 1,
	OP_JIT_FIRST_LINE = 2,
	/* The code has come already. Otherwise it is the next at that address. */
	OP_JIT_LATE_LINE = 4,
	/* As the line before. */
	OP_JIT_SAME_FILE = 8,
};

/** What a parser puts out, each followed by a name and its NUL. */
struct op_jit_code {
	uint64_t address;
	uint64_t size;
	/* On the writer's clock; 0 if the file does not say. */
	uint64_t time;
	/* If not 0, the code has no name of its own and was at this address before. */
	uint64_t moved_from;
	/* From the start of the code. */
	uint64_t line_offset;
	uint32_t line;
	uint32_t line_flags;
};

/** A record of lines that has been begun. One can be longer than any piece. */
struct op_jit_lines {
	uint64_t code;
	uint64_t count;
	uint64_t end;
	uint64_t flags;
};

/** All zeros is the start of a file. */
struct op_jit_progress {
	/* Where the next piece starts, which may lie beyond the last one. */
	uint64_t position;
	/* The parser's own. */
	uint64_t state;
	struct op_jit_lines lines;
};

/** A parser stops once it has put out this much. */
enum { OP_JIT_ENOUGH = 64 << 10 };

/** Parse @piece, which starts at progress->position, as far as it is complete. Returns 0, or
 *  -EBADMSG if the rest of the file cannot be understood. */
typedef int op_jit_parser(struct op_cursor piece, struct op_jit_progress *progress,
			  struct op_buffer *out);

/** Lines of "ADDRESS SIZE NAME". Others are skipped, and one without its newline has to wait. */
op_jit_parser op_perf_map_parse;

op_jit_parser op_jitdump_parse;

static inline void op_jit_put(struct op_buffer *out, struct op_jit_code code, const char *name,
			      size_t length)
{
	op_buffer_add(out, &code, sizeof(code));
	op_buffer_add(out, name, length);
	op_buffer_add(out, "", 1);
}
