/* The instructions by which a function's code is left. */
#pragma once

#include <stdint.h>

#include "libop/base/array.h"

/** Both count from the function's start. */
struct op_exit {
	uint64_t at;
	/* Where a direct jump goes; 0 for a return. */
	int64_t target;
	/* An indirect or a conditional jump, which need not leave. */
	bool is_unsure;
};

typedef OP_ARRAY(struct op_exit) op_exits;

/** Append the returns of a function for the EM_ @machine, and the jumps that can leave it.
 *  Returns -EILSEQ if it is not instructions from end to end, -ENOTSUP if this build cannot tell,
 * or -ENOMEM. */
int op_find_exits(const uint8_t *code, uint64_t size, unsigned machine, op_exits *exits);
