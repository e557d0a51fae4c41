/* Hashing for in-memory tables, and the 128-bit ids that name things in the store. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/** Fold @value into @hash. Every bit of the result is usable. */
static inline uint64_t op_hash_mix(uint64_t hash, uint64_t value)
{
	unsigned __int128 product =
		(unsigned __int128)(hash ^ 0x243f6a8885a308d3U) * (value ^ 0x9e3779b97f4a7c15U);

	return (uint64_t)product ^ (uint64_t)(product >> 64);
}

/** All zeros means "none". */
struct op_id {
	uint64_t low;
	uint64_t high;
};

static inline bool op_id_equal(struct op_id a, struct op_id b)
{
	return a.low == b.low && a.high == b.high;
}

static inline bool op_id_is_set(struct op_id id)
{
	return id.low || id.high;
}
