/* An ELF file's tables of symbols and relocations, from its sections or its dynamic segment. */
#pragma once

#include "libop/symbols/object.h"

struct op_symbol_table {
	const struct op_object *object;
	struct op_cursor entries;
	struct op_cursor names;
	size_t count;
	bool is_dynamic;
};

/** The value of @tag in the dynamic segment, or 0. */
uint64_t op_dynamic_value(const struct op_object *object, uint64_t tag);

/** @type is SHT_SYMTAB or SHT_DYNSYM. A file without such a table gives an empty one. */
struct op_symbol_table op_symbol_table(const struct op_object *object, uint32_t type);

/** All zeros if there is no such symbol. */
Elf64_Sym op_symbol_at(const struct op_symbol_table *table, size_t number);

struct op_relocation {
	uint64_t address;
	uint32_t type;
	uint32_t symbol;
	/* Where the format has none, the word at the address. */
	uint64_t addend;
};

/** Returns 0 to go on. */
typedef int op_relocation_fn(void *context, const struct op_relocation *relocation);

/** Pass on what is relocated at run time. Returns the first result that is not 0. */
int op_each_relocation(const struct op_object *object, op_relocation_fn *take, void *context);
