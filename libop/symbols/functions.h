/* The functions of one ELF file, by link-time address: from its symbols, its PLT, Go's table and
 * its unwind information. */
#pragma once

#include "libop/symbols/eh_frame.h"
#include "libop/symbols/go.h"
#include "libop/symbols/plt.h"

/** The owner zeroes it, sets the first three members, and fills and finishes the symbols. */
struct op_functions {
	const struct op_object *object;
	const struct op_go *go;
	bool is_vdso;
	struct op_symbols symbols;
	struct op_plt plt;
	/* Read once an address has no symbol. */
	bool has_extents;
	struct op_extents extents;
};

void op_functions_free(struct op_functions *functions);

/** Like op_binary_function(), with addresses in place of offsets. */
int op_functions_find(struct op_functions *functions, uint64_t address, struct op_function *ret);

/** After a search for @address: the next address at which another function may start. */
uint64_t op_functions_next(const struct op_functions *functions, uint64_t address);
