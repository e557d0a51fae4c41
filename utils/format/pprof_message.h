/* One pprof message, whose tables hold only what its samples refer to. */
#pragma once

#include "utils/format/pprof.h"

struct pprof_sample {
	/* ODB_NONE stands for any stack, and for any labels. */
	uint32_t node;
	uint32_t group;
	/* Two for each counter. */
	int64_t *values;
};

struct pprof_content {
	/* Its profile and namer, and the labels. */
	const struct groups *groups;
	uint32_t first_counter;
	uint32_t counters;
	const struct pprof_sample *samples;
	size_t count;
};

/** Returns 0, -ENOMEM or -ENOTSUP. */
int pprof_message_pack(const struct pprof_content *content, struct op_buffer *out);
