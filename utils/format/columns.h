/* pprof and callgrind have two columns for each event: its samples, then their weight. */
#pragma once

#include "utils/profile/profile.h"

struct column_name {
	/* Letters, digits and underscores, and a letter first. No two columns have the same. */
	char text[sizeof(((struct odb_event *)0)->name) + 32];
	/* It is in nanoseconds. */
	bool is_time;
};

/** The columns count from 0, at @first_counter. */
struct column_name column_name(const struct profile *profile, uint32_t first_counter,
			       size_t column);
