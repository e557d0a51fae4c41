#include "libop/base/map.h"

#include <errno.h>
#include <stdlib.h>

void op_map_free(struct op_map *map)
{
	free(map->slots);
	*map = (struct op_map){ 0 };
}

static int grow(struct op_map *map)
{
	struct op_map grown = { .capacity = map->slots ? map->capacity * 2 : 16,
				.count = map->count };

	grown.slots = calloc(grown.capacity, sizeof(*grown.slots));
	if (!grown.slots)
		return -ENOMEM;
	for (size_t i = 0; map->slots && i < map->capacity; i++)
		if (map->slots[i].value)
			*op_map_slot(&grown, map->slots[i].key) = map->slots[i];
	free(map->slots);
	*map = grown;
	return 0;
}

int op_map_put(struct op_map *map, uint64_t key, void *value)
{
	if (!op_map_get(map, key)) {
		if ((!map->slots || map->count >= map->capacity / 2) && grow(map))
			return -ENOMEM;
		map->count++;
	}
	*op_map_slot(map, key) = (struct op_map_slot){ key, value };
	return 0;
}

void op_map_remove(struct op_map *map, uint64_t key)
{
	if (!op_map_get(map, key))
		return;

	size_t mask = map->capacity - 1;
	size_t hole = (size_t)(op_map_slot(map, key) - map->slots);

	/* Pull later entries back over the hole, unless that puts one before its home. */
	for (size_t at = (hole + 1) & mask; map->slots[at].value; at = (at + 1) & mask) {
		size_t from_home = (at - op_map_home(map, map->slots[at].key)) & mask;

		if (from_home >= ((at - hole) & mask)) {
			map->slots[hole] = map->slots[at];
			hole = at;
		}
	}
	map->slots[hole].value = NULL;
	map->count--;
}

void *op_map_next(const struct op_map *map, size_t *position)
{
	while (*position < map->capacity) {
		void *value = map->slots[(*position)++].value;

		if (value)
			return value;
	}
	return NULL;
}
