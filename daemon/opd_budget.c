#include "daemon/opd_budget.h"

#include <sys/param.h>

enum {
	/* Code, libraries, the threads' stacks and the keeper's buffers. */
	FIXED_BYTES = 8 << 20,
	SFILE_BYTES = 96,
	/* A table's index is a quarter of its size, and sealing the last one takes the rest. */
	TABLE_FACTOR = 5,

	SMALLEST_TABLE = 64 << 10,
	LARGEST_TABLE = 16 << 20,
};

struct opd_budget opd_budget_of(uint64_t max_memory, size_t counter_count)
{
	uint64_t share = max_memory ? (MAX(max_memory, 2 * FIXED_BYTES) - FIXED_BYTES) / 24
				    : UINT64_C(1) << 32;
	struct opd_budget budget = {
		.table = LARGEST_TABLE,
		.queue = MIN(3 * share, 256 << 20),
		.cgroups = MIN(share, 16 << 20),
		.cmdlines = MIN(2 * share, 64 << 20),
		.sfiles = MIN(share / SFILE_BYTES, 1 << 16),
		.unwind_tables = max_memory ? max_memory : 256 << 20,
		.shelf = (max_memory ? MIN(max_memory, UINT32_MAX) : 256 << 20) / 4 * 3,
		.mappings = MIN(7 * share, 64 << 20),
	};

	while (budget.table > SMALLEST_TABLE &&
	       budget.table * counter_count * TABLE_FACTOR > 10 * share)
		budget.table /= 2;
	return budget;
}
