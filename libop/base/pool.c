#include "libop/base/pool.h"

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

enum { FIRST_CAPACITY = 16 };

struct op_pool_slot {
	uint64_t hash;
	char *text;
};

/* The slot that holds @text, or the empty one where it would go. The pool must have slots. */
static struct op_pool_slot *slot_of(const struct op_pool *pool, const char *text, uint64_t hash)
{
	for (size_t at = hash;; at++) {
		struct op_pool_slot *slot = &pool->slots[at & (pool->capacity - 1)];

		if (!slot->text || (slot->hash == hash && !strcmp(slot->text, text)))
			return slot;
	}
}

static uint64_t hash_of(const struct op_pool *pool, const char *text)
{
	return XXH3_64bits_withSeed(text, strlen(text), pool->seed);
}

static bool grow(struct op_pool *pool)
{
	struct op_pool grown = *pool;

	grown.capacity = pool->capacity ? 2 * pool->capacity : FIRST_CAPACITY;
	grown.slots = calloc(grown.capacity, sizeof(*grown.slots));
	if (!grown.slots)
		return false;
	/* Other people choose the strings, so they must not know which of them collide. */
	if (!pool->slots)
		grown.seed = (uintptr_t)grown.slots;
	for (size_t i = 0; pool->slots && i < pool->capacity; i++)
		if (pool->slots[i].text)
			*slot_of(&grown, pool->slots[i].text, pool->slots[i].hash) = pool->slots[i];
	free(pool->slots);
	*pool = grown;
	return true;
}

const char *op_pool_find(const struct op_pool *pool, const char *text)
{
	return pool->slots ? slot_of(pool, text, hash_of(pool, text))->text : NULL;
}

const char *op_pool_intern(struct op_pool *pool, const char *text)
{
	if (pool->count >= pool->capacity / 2 && !grow(pool))
		return op_pool_find(pool, text);

	uint64_t hash = hash_of(pool, text);
	struct op_pool_slot *slot = slot_of(pool, text, hash);

	if (!slot->text) {
		*slot = (struct op_pool_slot){ hash, strdup(text) };
		pool->count += slot->text != NULL;
	}
	return slot->text;
}

void op_pool_free(struct op_pool *pool)
{
	for (size_t i = 0; i < pool->capacity; i++)
		free(pool->slots[i].text);
	free(pool->slots);
	*pool = (struct op_pool){ 0 };
}
