#include "libop/base/array.h"

#include <string.h>

#include "libop/base/memory.h"

bool op_array_grow(void *items, size_t *capacity, size_t wanted, size_t item_size)
{
	size_t grown = wanted > *capacity * 2 ? wanted : *capacity * 2;
	void *memory;

	if (grown < 4)
		grown = 4;
	memcpy(&memory, items, sizeof(memory));
	memory = reallocarray(memory, grown, item_size);
	if (!memory)
		return false;
	op_prefer_huge_pages(memory, grown * item_size);
	memcpy(items, &memory, sizeof(memory));
	*capacity = grown;
	return true;
}
