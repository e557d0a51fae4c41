/* Interning: gives each distinct value a small number, in order of arrival. Values are compared
 * byte by byte, so their type has no padding and a size that is a multiple of eight. */
#pragma once

#include <errno.h>
#include <stdint.h>
#include <string.h>

#include "libop/base/array.h"
#include "libop/base/hash.h"

struct op_set_slot {
	uint32_t hash;
	uint32_t number_plus_one;
};

struct op_set_index {
	struct op_set_slot *slots;
	size_t capacity;
	/* Items from here on were appended with op_array_push() and are indexed on demand. */
	size_t indexed;
};

/** An OP_ARRAY with an index. All zeros is an empty set. */
#define OP_SET(type)                                                                               \
	struct {                                                                                   \
		__typeof__(type) *items;                                                           \
		size_t count;                                                                      \
		size_t capacity;                                                                   \
		struct op_set_index index;                                                         \
	}

/** Find or add *value and put its position in *number. Yields 0 or -ENOMEM. */
#define op_set_intern(set, value, number)                                                          \
	(op_array_reserve(set, 1) ? op_set_find_or_add(&(set)->index, (set)->items, &(set)->count, \
						       value, sizeof(*(set)->items), number)       \
				  : -ENOMEM)

#define op_set_free(set) (op_array_free(set), op_set_forget_index(&(set)->index))

/** Call this after changing the items in place. */
void op_set_forget_index(struct op_set_index *index);

/** Index all @count items and leave room for one more. Returns 0 or -ENOMEM. */
int op_set_prepare(struct op_set_index *index, const void *items, size_t count, size_t size);

static inline uint32_t op_set_hash(const void *value, size_t size)
{
	uint64_t hash = 0;

	for (size_t at = 0; at < size; at += sizeof(uint64_t)) {
		uint64_t word;

		memcpy(&word, (const char *)value + at, sizeof(word));
		hash = op_hash_mix(hash, word);
	}
	return (uint32_t)hash;
}

/** Where the search for @value starts. The index must have slots. */
static inline const struct op_set_slot *op_set_home(const struct op_set_index *index,
						    const void *value, size_t size)
{
	return &index->slots[op_set_hash(value, size) & (index->capacity - 1)];
}

/* Inlined so that the size is a constant. */
__attribute__((always_inline)) static inline int op_set_find_or_add(struct op_set_index *index,
								    void *items, size_t *count,
								    const void *value, size_t size,
								    uint32_t *number)
{
	if ((index->indexed != *count || *count >= index->capacity / 2) &&
	    op_set_prepare(index, items, *count, size))
		return -ENOMEM;

	uint32_t hash = op_set_hash(value, size);
	size_t at = hash & (index->capacity - 1);

	for (; index->slots[at].number_plus_one; at = (at + 1) & (index->capacity - 1)) {
		*number = index->slots[at].number_plus_one - 1;
		if (index->slots[at].hash == hash &&
		    !memcmp((char *)items + *number * size, value, size))
			return 0;
	}
	*number = (uint32_t)*count;
	memcpy((char *)items + *count * size, value, size);
	index->slots[at] = (struct op_set_slot){ hash, *number + 1 };
	index->indexed = ++*count;
	return 0;
}
