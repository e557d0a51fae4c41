#include "libop/symbols/symbols.h"

#include <errno.h>

#include "libop/base/cleanup.h"

/* Aliases are told apart by this much of their names. */
enum { COMPARED = 4096 };

void op_symbols_free(struct op_symbols *symbols)
{
	op_array_free(&symbols->tables);
	op_spans_free(&symbols->sized);
	op_spans_free(&symbols->labels);
	op_spans_free(&symbols->resolvers);
	op_pool_free(&symbols->names);
	*symbols = (struct op_symbols){ 0 };
}

/* op_symbols_add() has seen to it that every name in a table ends there. */
static const char *name_in(const struct op_symbol_table *table, const Elf64_Sym *symbol)
{
	return symbol->st_name < table->names.left
		       ? (const char *)table->names.next + symbol->st_name
		       : "";
}

static bool names_code(const struct op_symbol_table *table, const Elf64_Sym *symbol)
{
	const struct op_object *object = table->object;
	unsigned type = ELF64_ST_TYPE(symbol->st_info);

	if (!symbol->st_name || symbol->st_shndx == SHN_UNDEF || symbol->st_shndx >= SHN_LORESERVE)
		return false;
	if (type != STT_FUNC && type != STT_GNU_IFUNC && type != STT_NOTYPE)
		return false;
	if (symbol->st_size && type != STT_NOTYPE)
		return true;
	if (symbol->st_shndx >= object->sections.count)
		return false;

	/* A marker for the end of one section must not name the start of the next. */
	const struct op_section *section = &object->sections.items[symbol->st_shndx];
	const char *name = name_in(table, symbol);

	return (section->flags & SHF_EXECINSTR) &&
	       symbol->st_value - section->address < section->size && name[0] && name[0] != '$' &&
	       strncmp(name, ".L", 2) != 0;
}

static bool names_data(const Elf64_Sym *symbol)
{
	return symbol->st_name && symbol->st_size && ELF64_ST_TYPE(symbol->st_info) == STT_OBJECT &&
	       symbol->st_shndx != SHN_UNDEF && symbol->st_shndx < SHN_LORESERVE;
}

int op_symbols_add(struct op_symbols *symbols, const struct op_object *object, uint32_t type)
{
	struct op_symbol_table table = op_symbol_table(object, type);
	size_t first = 0;

	if (!table.count || !table.names.left || table.names.next[table.names.left - 1])
		return 0;
	OP_FOR_EACH (earlier, &symbols->tables)
		first += earlier->count;
	if (!op_array_push(&symbols->tables, table))
		return -ENOMEM;
	for (size_t i = 0; i < table.count; i++) {
		Elf64_Sym symbol = op_symbol_at(&table, i);

		if (symbols->is_of_data ? !names_data(&symbol) : !names_code(&table, &symbol))
			continue;
		if (ELF64_ST_TYPE(symbol.st_info) == STT_GNU_IFUNC &&
		    op_spans_add(&symbols->resolvers, symbol.st_value, 1, first + i))
			return -ENOMEM;
		/* Code that is not exported may follow a label that is. */
		if ((symbol.st_size || type == SHT_SYMTAB) &&
		    op_spans_add(symbol.st_size ? &symbols->sized : &symbols->labels,
				 symbol.st_value, symbol.st_size, first + i))
			return -ENOMEM;
	}
	return 0;
}

static const char *get(const struct op_symbols *symbols, size_t number, Elf64_Sym *ret)
{
	const struct op_symbol_table *table = symbols->tables.items;

	for (; number >= table->count; table++)
		number -= table->count;
	*ret = op_symbol_at(table, number);
	return name_in(table, ret);
}

/* An indirect function's name belongs less to its resolver than the resolver's own. */
static int rank_of(const Elf64_Sym *symbol)
{
	return 4 * (ELF64_ST_TYPE(symbol->st_info) == STT_FUNC) +
	       2 * (ELF64_ST_TYPE(symbol->st_info) == STT_GNU_IFUNC) +
	       (ELF64_ST_BIND(symbol->st_info) != STB_LOCAL);
}

static size_t unversioned_length(const char *name, size_t limit)
{
	size_t length = strnlen(name, limit);
	const char *version = memchr(name, '@', length);

	return version && version != name ? (size_t)(version - name) : length;
}

static size_t underscores(const char *name, size_t length)
{
	size_t count = 0;

	while (count < length && name[count] == '_')
		count++;
	return count;
}

static bool is_better(const void *symbols, uint32_t a_number, uint32_t b_number)
{
	Elf64_Sym a_symbol;
	Elf64_Sym b_symbol;
	const char *a = get(symbols, a_number, &a_symbol);
	const char *b = get(symbols, b_number, &b_symbol);

	if (rank_of(&a_symbol) != rank_of(&b_symbol))
		return rank_of(&a_symbol) > rank_of(&b_symbol);

	size_t a_length = unversioned_length(a, COMPARED);
	size_t b_length = unversioned_length(b, COMPARED);

	if (underscores(a, a_length) != underscores(b, b_length))
		return underscores(a, a_length) < underscores(b, b_length);
	return a_length != b_length ? a_length < b_length : memcmp(a, b, a_length) < 0;
}

int op_symbols_finish(struct op_symbols *symbols)
{
	if (op_spans_finish(&symbols->sized, is_better, symbols) ||
	    op_spans_finish(&symbols->labels, is_better, symbols) ||
	    op_spans_finish(&symbols->resolvers, is_better, symbols))
		return -ENOMEM;
	return 0;
}

Elf64_Sym op_symbols_get(const struct op_symbols *symbols, const struct op_span *span)
{
	Elf64_Sym symbol;

	get(symbols, span->value, &symbol);
	return symbol;
}

const char *op_symbols_name(struct op_symbols *symbols, const struct op_span *span)
{
	Elf64_Sym symbol;
	const char *name = get(symbols, span->value, &symbol);
	size_t length = unversioned_length(name, PTRDIFF_MAX);

	if (!name[length])
		return name;

	OP_AUTO(op_freep) char *cut = strndup(name, length);

	return cut ? op_pool_intern(&symbols->names, cut) : NULL;
}

int op_symbols_aliases(const struct op_symbols *symbols, const struct op_span *span,
		       op_names *names)
{
	OP_FOR_EACH (table, &symbols->tables) {
		for (size_t i = 0; i < table->count; i++) {
			Elf64_Sym symbol = op_symbol_at(table, i);

			if (symbol.st_value == span->start && symbol.st_size == span->size &&
			    names_code(table, &symbol) &&
			    !op_array_push(names, name_in(table, &symbol)))
				return -ENOMEM;
		}
	}
	return 0;
}

bool op_symbols_lookup(const struct op_symbols *symbols, const char *name, uint64_t *ret)
{
	OP_FOR_EACH (table, &symbols->tables) {
		for (size_t i = 0; i < table->count; i++) {
			Elf64_Sym symbol = op_symbol_at(table, i);

			if (symbol.st_shndx != SHN_UNDEF &&
			    !strcmp(name_in(table, &symbol), name)) {
				*ret = symbol.st_value;
				return true;
			}
		}
	}
	return false;
}
