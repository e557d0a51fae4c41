#include "libop/base/symtab.h"

#include <string.h>
#include <sys/param.h>

void op_symtab_free(struct op_symtab *table)
{
	op_array_free(&table->symbols);
	op_buffer_free(&table->names);
}

int op_symtab_add(struct op_symtab *table, struct op_symbol symbol, const char *name, size_t length)
{
	if (table->names.size > UINT32_MAX)
		return -ENOMEM;
	symbol.name = (uint32_t)table->names.size;

	char *copy = op_buffer_extend(&table->names, length + 1);

	if (!copy)
		return -ENOMEM;
	memcpy(copy, name, length);
	copy[length] = '\0';
	return op_array_push(&table->symbols, symbol) ? 0 : -ENOMEM;
}

static int by_offset(const void *a, const void *b)
{
	return OP_COMPARE(((const struct op_symbol *)a)->offset,
			  ((const struct op_symbol *)b)->offset);
}

static bool is_sorted(const struct op_symtab *table)
{
	for (size_t i = 1; i < table->symbols.count; i++)
		if (table->symbols.items[i - 1].offset > table->symbols.items[i].offset)
			return false;
	return true;
}

static bool is_better(const struct op_symtab *table, const struct op_symbol *a,
		      const struct op_symbol *b)
{
	const char *a_name = op_symtab_name(table, a);
	const char *b_name = op_symtab_name(table, b);

	if (a->rank != b->rank)
		return a->rank > b->rank;
	if (strspn(a_name, "_") != strspn(b_name, "_"))
		return strspn(a_name, "_") < strspn(b_name, "_");
	if (strlen(a_name) != strlen(b_name))
		return strlen(a_name) < strlen(b_name);
	return strcmp(a_name, b_name) < 0;
}

/* @symbol, or else the nearest one around it, that covers @offset. */
static const struct op_symbol *covering(const struct op_symbol *symbol, uint64_t offset)
{
	for (; offset - symbol->offset >= symbol->size; symbol -= symbol->outer)
		if (!symbol->outer)
			return NULL;
	return symbol;
}

void op_symtab_finish(struct op_symtab *table)
{
	struct op_symbol *last = NULL;

	if (!is_sorted(table))
		op_array_sort(&table->symbols, by_offset);
	OP_FOR_EACH (symbol, &table->symbols) {
		if (last && last->offset == symbol->offset) {
			last->size = MAX(last->size, symbol->size);
			if (is_better(table, symbol, last)) {
				last->name = symbol->name;
				last->rank = symbol->rank;
			}
			continue;
		}

		const struct op_symbol *outer = last ? covering(last, symbol->offset) : NULL;

		last = last ? last + 1 : table->symbols.items;
		*last = *symbol;
		last->outer = outer ? (uint32_t)(last - outer) : 0;
	}
	table->symbols.count = last ? (size_t)(last - table->symbols.items) + 1 : 0;
}

const struct op_symbol *op_symtab_find(const struct op_symtab *table, uint64_t offset)
{
	size_t low = 0;
	size_t high = table->symbols.count;

	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (table->symbols.items[middle].offset <= offset)
			low = middle + 1;
		else
			high = middle;
	}
	return low ? covering(&table->symbols.items[low - 1], offset) : NULL;
}
