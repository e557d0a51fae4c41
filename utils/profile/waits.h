/* Time off the CPU: where a wait counts, and in what unit. */
#pragma once

#include "utils/profile/amount.h"
#include "utils/profile/profile.h"

/** The node whose innermost frame stands for the stack @node in a view without callers. For a wait
 *  that is the last frame before the C library and the kernel, as far as it is known; for any other
 *  stack, @node itself. */
uint32_t waits_place(const struct odb_samples *sum, uint32_t node);

/** The number of that frame. */
static inline uint32_t waits_frame(const struct odb_samples *sum, uint32_t node)
{
	return sum->nodes.items[waits_place(sum, node)].frame;
}

struct wait_unit {
	uint64_t nanoseconds;
	const char *plural;
};

/** The finest in which a counter's waits fit OProfile's columns. */
struct wait_unit waits_unit(const struct profile *profile, uint32_t counter);

/** What those columns call samples: for waits, the time in that unit, and not 0 if there is any. */
uint64_t waits_or_samples(const struct profile *profile, uint32_t counter, struct amount amount);

/** What a share of a counter is worked out from, in a warning. */
static inline uint64_t waits_measure(bool is_wait, struct amount amount)
{
	return is_wait ? amount.weight : amount.samples;
}

#define WAITS_NAME "time off the CPU"
