#include "libop/base/set.h"

#include "libop/base/memory.h"

void op_set_forget_index(struct op_set_index *index)
{
	free(index->slots);
	*index = (struct op_set_index){ 0 };
}

static void place(struct op_set_index *index, struct op_set_slot slot)
{
	size_t at = slot.hash & (index->capacity - 1);

	while (index->slots[at].number_plus_one)
		at = (at + 1) & (index->capacity - 1);
	index->slots[at] = slot;
}

static int grow(struct op_set_index *index, size_t count)
{
	struct op_set_index grown = { .capacity = 64, .indexed = index->indexed };

	if (count >= INT32_MAX)
		return -ENOMEM;
	while (count >= grown.capacity / 2)
		grown.capacity *= 2;
	grown.slots = op_table_alloc(grown.capacity, sizeof(*grown.slots));
	if (!grown.slots)
		return -ENOMEM;
	for (size_t i = 0; i < index->capacity; i++)
		if (index->slots[i].number_plus_one)
			place(&grown, index->slots[i]);
	free(index->slots);
	*index = grown;
	return 0;
}

int op_set_prepare(struct op_set_index *index, const void *items, size_t count, size_t size)
{
	if (count >= index->capacity / 2 && grow(index, count))
		return -ENOMEM;
	for (; index->indexed < count; index->indexed++) {
		uint32_t hash = op_set_hash((const char *)items + index->indexed * size, size);

		place(index, (struct op_set_slot){ hash, (uint32_t)index->indexed + 1 });
	}
	return 0;
}
