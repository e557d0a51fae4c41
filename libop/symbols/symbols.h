/* The symbols that name code, from all tables that describe one ELF file. Names stay where they
 * are, and only those of aliases are read before they are asked for. */
#pragma once

#include "libop/base/pool.h"
#include "libop/symbols/binary.h"
#include "libop/symbols/spans.h"
#include "libop/symbols/tables.h"

/** All zeros is an empty one. A span's value counts through the symbols of all tables. */
struct op_symbols {
	/* Take variables instead. */
	bool is_of_data;
	OP_ARRAY(struct op_symbol_table) tables;
	struct op_spans sized;
	/* Symbols without a size. */
	struct op_spans labels;
	/* The functions that choose an implementation at run time, under the name that is called.
	 */
	struct op_spans resolvers;
	struct op_pool names;
};

void op_symbols_free(struct op_symbols *symbols);

/** Add a table of @object, which must outlive @symbols. Returns 0 or -ENOMEM. */
int op_symbols_add(struct op_symbols *symbols, const struct op_object *object, uint32_t type);

/** Choose among aliases. Call it between the last add and the first search. */
int op_symbols_finish(struct op_symbols *symbols);

Elf64_Sym op_symbols_get(const struct op_symbols *symbols, const struct op_span *span);

/** The name without its version. NULL if memory is short. */
const char *op_symbols_name(struct op_symbols *symbols, const struct op_span *span);

/** Add to @names those of all symbols of the very range of @span. Returns 0 or -ENOMEM. */
int op_symbols_aliases(const struct op_symbols *symbols, const struct op_span *span,
		       op_names *names);

/** The address of any defined symbol. */
bool op_symbols_lookup(const struct op_symbols *symbols, const char *name, uint64_t *ret);
