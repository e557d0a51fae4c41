/* Making an unwind table of a file's .eh_frame and .debug_frame. No byte of it is trusted. */
#pragma once

#include "libop/unwind/table.h"

/** Fill the empty @table from @file, which is ELF or holds ELF files at page boundaries. Code of
 *  other architectures, or beyond the first 4 GiB, gets no rules. Returns 0, -ENOMEM, or -EFBIG
 *  beyond the limits of a table. */
int op_unwind_compile(struct op_cursor file, const struct op_architecture *architecture,
		      struct op_unwind_table *table);
