/* Finds, on this machine, the very files and kernel that a recording has run. */
#pragma once

#include "libop/perf/data/facts.h"

/** The owner sets the first two fields and zeroes the rest. */
struct originals {
	const struct op_data_facts *facts;
	/* Paths are below this; "" for the root. */
	const char *root;
	/* No file that was changed after this time of the wall clock is the one that ran. */
	uint64_t recorded_at;

	/* Nothing has been booted since the recording, as far as can be told. */
	bool is_same_boot;
	/* Those that have another build id here; and the first of them. */
	size_t different_count;
	char first_different[256];
};

/** As opd_foreign.open(), with a struct originals as the context. */
int originals_open(void *context, const struct op_mmap *mmap);

struct kernel_starts {
	/* Of the text: in the recording, and here if this is its kernel or else 0. */
	uint64_t recorded;
	uint64_t running;
};

/** From the recording's mapping of the kernel. */
struct kernel_starts originals_find_kernel(struct originals *originals, const struct op_mmap *mmap);
