/* A pool of strings in which equal strings are one pointer. All zeros is an empty pool. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct op_pool {
	struct op_pool_slot *slots;
	size_t capacity;
	size_t count;
	uint64_t seed;
};

/** The pool's copy of @text, valid until op_pool_free(); NULL if memory is short. */
const char *op_pool_intern(struct op_pool *pool, const char *text);

/** The same, but NULL if the pool does not have @text. */
const char *op_pool_find(const struct op_pool *pool, const char *text);

void op_pool_free(struct op_pool *pool);
