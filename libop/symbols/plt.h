/* Names for PLT stubs. Linkers lay them out in many ways, so a stub's name comes from what it does:
 * it jumps through a slot, and a relocation says what fills that slot. */
#pragma once

#include "libop/symbols/binary.h"
#include "libop/symbols/symbols.h"

/** All zeros is a new one. */
struct op_plt {
	bool is_loaded;
	OP_ARRAY(struct op_relocation) slots;
};

void op_plt_free(struct op_plt *plt);

/** Stubs start and end at multiples of this, on every machine. */
enum { OP_PLT_GRAIN = 4 };

bool op_plt_is_section(const struct op_section *code);

/** The stub around @address, with an address in place of its offset. The name belongs to
 *  @symbols. Returns -ENOENT or -ENOMEM. */
int op_plt_find(struct op_plt *plt, const struct op_object *object, struct op_symbols *symbols,
		uint64_t address, struct op_function *ret);
