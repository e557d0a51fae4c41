#include "utils/profile/steps.h"

#include <sys/param.h>

#include "libop/base/cleanup.h"
#include "libop/base/clock.h"

static uint64_t round_length(uint64_t least)
{
	static const uint32_t milliseconds[] = { 100,	   200,	    500,     1000,    2000,
						 5000,	   10000,   30000,   60000,   120000,
						 300000,   600000,  1800000, 3600000, 7200000,
						 21600000, 43200000 };

	for (size_t i = 0; i < OP_COUNT_OF(milliseconds); i++)
		if (milliseconds[i] * OP_MILLISECOND >= least)
			return milliseconds[i] * OP_MILLISECOND;
	return howmany(least, OP_DAY) * OP_DAY;
}

int steps_plan(struct steps *steps, struct when_range extent, uint64_t longest_slice, size_t most)
{
	struct tm local = { 0 };

	/* A slice can be a hair longer than it was meant to be. */
	steps->length = round_length(
		MAX((extent.until - extent.since) / most, longest_slice - longest_slice / 50));
	localtime_r(&(time_t){ (time_t)(extent.since / OP_SECOND) }, &local);

	uint64_t into =
		(extent.since + (uint64_t)local.tm_gmtoff * OP_SECOND) % MIN(steps->length, OP_DAY);

	steps->start = extent.since - MIN(into, extent.since);
	do
		if (!op_array_push(&steps->recorded, 0))
			return -ENOMEM;
	while (steps->recorded.count < howmany(extent.until - steps->start, steps->length));
	return 0;
}

size_t steps_find(const struct steps *steps, const struct odb_info *slice)
{
	uint64_t middle = slice->wall_start / 2 + slice->wall_end / 2;

	return MIN((MAX(middle, steps->start) - steps->start) / steps->length,
		   steps->recorded.count - 1);
}
