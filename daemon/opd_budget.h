/* How --max-memory is shared among the parts of a recorder that grow with the load. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct opd_budget {
	/* In bytes. The table is a power of two, and each counter has one. */
	size_t table;
	size_t queue;
	size_t cgroups;
	size_t cmdlines;
	size_t mappings;
	/* Beside the limit, since frame pointers need none. */
	size_t unwind_tables;
	/* Of that, for those in the kernel if there are any. */
	size_t shelf;
	/* A number. */
	size_t sfiles;
};

/** A @max_memory of 0 is no limit; each part then has the most that it can use. */
struct opd_budget opd_budget_of(uint64_t max_memory, size_t counter_count);
