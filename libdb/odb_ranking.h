/* Finds the least worth that keeps no more than so many rows, to within a sixteenth. */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum { ODB_RANKS = 64 << 4 };

/** How many rows have each rank. */
struct odb_ranking {
	size_t counts[ODB_RANKS];
};

static inline size_t odb_rank_of(uint64_t worth)
{
	unsigned shift = worth < 32 ? 0 : 59 - (unsigned)__builtin_clzll(worth);

	return (shift << 4) + (size_t)(worth >> shift);
}

static inline size_t odb_lowest_rank(const struct odb_ranking *ranking, size_t most_rows)
{
	size_t rank = ODB_RANKS;

	for (; rank && ranking->counts[rank - 1] <= most_rows; rank--)
		most_rows -= ranking->counts[rank - 1];
	return rank;
}
