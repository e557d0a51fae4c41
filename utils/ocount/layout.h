/* Counts in the layouts of OProfile's ocount. */
#pragma once

#include "utils/ocount/meters.h"

struct layout {
	bool is_brief;
	/* What was counted, after "for". */
	const char *subject;
	/* The title of the column of threads or CPUs, or NULL for none. */
	const char *id_title;
};

/** Append a reading. @wall_time is when an interval ended, or 0 for a whole run. */
void layout_add(const struct layout *layout, const struct meter_reading *reading,
		uint64_t wall_time, struct op_buffer *out);
