/* Times are nanoseconds, on CLOCK_MONOTONIC unless a name says "wall". */
#pragma once

#include <stdint.h>
#include <time.h>

#define OP_MICROSECOND UINT64_C(1000)
#define OP_MILLISECOND UINT64_C(1000000)
#define OP_SECOND UINT64_C(1000000000)
#define OP_MINUTE (60 * OP_SECOND)
#define OP_HOUR (60 * OP_MINUTE)
#define OP_DAY (24 * OP_HOUR)

static inline uint64_t op_from_timespec(struct timespec time)
{
	return (uint64_t)time.tv_sec * OP_SECOND + (uint64_t)time.tv_nsec;
}

static inline struct timespec op_to_timespec(uint64_t time)
{
	return (struct timespec){ (time_t)(time / OP_SECOND), (long)(time % OP_SECOND) };
}

static inline uint64_t op_clock(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return op_from_timespec(now);
}

static inline uint64_t op_now(void)
{
	return op_clock(CLOCK_MONOTONIC);
}

/** Add this to a monotonic time to get the time on @clock, as that clock is set now. */
static inline uint64_t op_clock_offset(clockid_t clock)
{
	uint64_t best_offset = 0;
	uint64_t best_error = UINT64_MAX;

	/* Being preempted between two readings would skew the result. */
	for (int attempt = 0; attempt < 3; attempt++) {
		uint64_t before = op_now();
		uint64_t other = op_clock(clock);
		uint64_t error = op_now() - before;

		if (error < best_error) {
			best_error = error;
			best_offset = other - before;
		}
	}
	return best_offset;
}
