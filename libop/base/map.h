/* A hash map from 64-bit keys to pointers that are not NULL. All zeros is an empty map. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "libop/base/hash.h"

struct op_map_slot {
	uint64_t key;
	void *value;
};

struct op_map {
	struct op_map_slot *slots;
	size_t capacity;
	size_t count;
};

/** Free the map, but not the values. */
void op_map_free(struct op_map *map);

/** Add or replace. Returns 0, or -ENOMEM with the map unchanged; replacing cannot fail. */
int op_map_put(struct op_map *map, uint64_t key, void *value);

void op_map_remove(struct op_map *map, uint64_t key);

static inline size_t op_map_home(const struct op_map *map, uint64_t key)
{
	return op_hash_mix(0, key) & (map->capacity - 1);
}

/** The slot that holds @key, or the empty one where it would go. The map must have slots. */
static inline struct op_map_slot *op_map_slot(const struct op_map *map, uint64_t key)
{
	size_t at = op_map_home(map, key);

	while (map->slots[at].value && map->slots[at].key != key)
		at = (at + 1) & (map->capacity - 1);
	return &map->slots[at];
}

static inline void *op_map_get(const struct op_map *map, uint64_t key)
{
	return map->slots ? op_map_slot(map, key)->value : NULL;
}

/** The next value from *position, which starts at 0; NULL at the end. The map must not change. */
void *op_map_next(const struct op_map *map, size_t *position);
