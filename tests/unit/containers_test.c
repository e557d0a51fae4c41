#include <errno.h>

#include "libop/base/map.h"
#include "libop/base/set.h"
#include "tests/unit/subjects.h"
#include "tests/unit/support.h"

enum { KEYS = 300, STEPS = 20000 };

START_TEST(map_agrees_with_an_array)
{
	OP_AUTO(op_map_free) struct op_map map = { 0 };
	struct rng rng = { _i };
	uint64_t keys[KEYS] = { 0, UINT64_MAX };
	char values[KEYS][2];
	void *model[KEYS] = { 0 };
	/* Few keys keep the map small, so that its runs wrap around the end. */
	size_t key_count = _i % 2 ? KEYS : 12;
	size_t count = 0;

	for (size_t i = 2; i < KEYS; i++)
		keys[i] = rng_next(&rng);
	for (int step = 0; step < STEPS; step++) {
		uint32_t changed = rng_below(&rng, key_count);
		uint32_t asked = rng_below(&rng, key_count);

		count -= model[changed] != NULL;
		model[changed] = rng_below(&rng, 3) ? &values[changed][step % 2] : NULL;
		count += model[changed] != NULL;
		if (model[changed])
			require_ok(op_map_put(&map, keys[changed], model[changed]));
		else
			op_map_remove(&map, keys[changed]);
		require(map.count == count && op_map_get(&map, keys[asked]) == model[asked]);
	}

	size_t position = 0;

	for (char *value; (value = op_map_next(&map, &position)); count--) {
		size_t key = (size_t)(value - (char *)values) / 2;

		require(model[key] == value);
		model[key] = NULL;
	}
	ck_assert_uint_eq(count, 0);
}
END_TEST

struct pair {
	uint64_t first;
	uint64_t second;
};

START_TEST(set_numbers_values_in_order_of_arrival)
{
	OP_SET(struct pair) set = { 0 };
	struct rng rng = { _i };
	uint32_t number_plus_one[KEYS] = { 0 };
	uint32_t count = 0;

	for (int step = 0; step < STEPS; step++) {
		uint32_t key = rng_below(&rng, KEYS);
		struct pair value = { key % 17, key / 17 };
		uint32_t number;

		if (!number_plus_one[key]) {
			number_plus_one[key] = ++count;
			/* Readers append what they know to be new, and leave the index behind. */
			if (rng_below(&rng, 2)) {
				require(op_array_push(&set, value));
				continue;
			}
		}
		if (!rng_below(&rng, 500))
			op_set_forget_index(&set.index);
		require_ok(op_set_intern(&set, &value, &number));
		require(number + 1 == number_plus_one[key] && set.count == count);
		require(!memcmp(&set.items[number], &value, sizeof(value)));
	}
	op_set_free(&set);
}
END_TEST

void add_containers_tests(TCase *tests)
{
	add_seeded_test(tests, map_agrees_with_an_array, 6);
	add_seeded_test(tests, set_numbers_values_in_order_of_arrival, 3);
}
