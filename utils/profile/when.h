/* Wall times as people write and read them, in the local time zone. */
#pragma once

#include <stdint.h>

#include "libop/base/error.h"

/** From one wall time up to, and not including, another. */
struct when_range {
	uint64_t since;
	uint64_t until;
};

/** Parse the two ends of a range, either of which may be NULL. A time of day alone is its last
 *  occurrence before @now, or for @until its first after @since. Where daylight saving makes a
 *  local time occur twice, the range takes in both. */
int when_parse_range(const char *since, const char *until, uint64_t now, struct when_range *ret,
		     struct op_error *error);

struct when_text {
	char text[48];
};

/** "2026-03-01 03:12:00 CET" */
struct when_text when_for_people(uint64_t time);

/** "2026-03-01T03:12:00.000+01:00" */
struct when_text when_for_programs(uint64_t time);

/** "1h30m": a length of time, in its two largest units. */
struct when_text when_length(uint64_t length);
