/* Runs the program of one function's call frame information, and yields its rules in order. */
#pragma once

#include "libop/symbols/cfi.h"
#include "libop/unwind/rule.h"

/** Hears that @rule holds from so many bytes into the function on; a later call may repeat the
 *  @distance. Anything but 0 ends the run, and is its result. */
typedef int op_rule_fn(void *context, uint32_t distance, const struct op_rule *rule);

/** From where a program cannot be followed, its function is OP_RULE_UNSUPPORTED. */
int op_run_frame_program(const struct op_architecture *architecture, const struct op_cie *cie,
			 const struct op_fde *fde, op_rule_fn *take, void *context);
