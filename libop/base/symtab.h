/* Named ranges of one image, by offset. All zeros is an empty table. */
#pragma once

#include <stdint.h>

#include "libop/base/array.h"
#include "libop/base/buffer.h"

struct op_symbol {
	uint64_t offset;
	uint64_t size;
	/* Where the name starts in the table's names. */
	uint32_t name;
	/* Among symbols at one offset the highest rank wins; then the one without leading
	 * underscores, then the shorter, then the first in the alphabet. */
	uint32_t rank;
	/* Set by op_symtab_finish(): how far back the symbol around this one is, or 0. */
	uint32_t outer;
};

struct op_symtab {
	OP_ARRAY(struct op_symbol) symbols;
	struct op_buffer names;
};

void op_symtab_free(struct op_symtab *table);

/** Add @symbol under the first @length bytes of @name. Returns 0 or -ENOMEM. */
int op_symtab_add(struct op_symtab *table, struct op_symbol symbol, const char *name,
		  size_t length);

/** Sort, and keep one symbol per offset. Call it between the last add and the first find. */
void op_symtab_finish(struct op_symtab *table);

/** The innermost symbol that covers @offset, or NULL. Never merely the nearest one. */
const struct op_symbol *op_symtab_find(const struct op_symtab *table, uint64_t offset);

static inline const char *op_symtab_name(const struct op_symtab *table,
					 const struct op_symbol *symbol)
{
	return table->names.data + symbol->name;
}
