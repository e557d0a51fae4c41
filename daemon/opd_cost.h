/* What the daemon takes of the machine, with its threads and children. */
#pragma once

#include <stdint.h>

#include "libop/base/buffer.h"

enum { OPD_COST_MARKS = 3 };

struct opd_cost_mark {
	uint64_t time;
	uint64_t cpu_time;
};

/** All zeros is ready for use. */
struct opd_cost {
	uint64_t started_at;
	/* Oldest first. "Recently" is since that. */
	struct opd_cost_mark marks[OPD_COST_MARKS];
};

/** Call at the start, and then every few seconds. Cheap unless a mark is due. */
void opd_cost_tend(struct opd_cost *cost);

/** Append the words of the daemon's status. Its memory includes @kernel_bytes. */
void opd_cost_write(const struct opd_cost *cost, size_t kernel_bytes, struct op_buffer *words);
