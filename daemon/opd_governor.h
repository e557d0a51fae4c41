/* Decides how much less often to sample, so that the recorder stays within --max-cpu. It acts only
 * on what lasts, and returns slowly, since slices of different rates are not rolled up together. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/** Running totals. */
struct opd_effort {
	uint64_t time;
	uint64_t cpu_time;
	/* The part of that in the threads that samples pass through. */
	uint64_t path_time;
	uint64_t samples;
};

/** Shares of the machine over a span of time. */
struct opd_load {
	double whole;
	/* The most that the samples can have had in that. */
	double of_samples;
};

/** Consecutive spans with the same verdict. */
struct opd_streak {
	unsigned length;
	/* That of the span which came closest to breaking it. */
	struct opd_load load;
};

/** The owner sets the first three fields, zeroes the rest, and calls opd_governor_start(). */
struct opd_governor {
	/* A share of the machine. */
	double limit;
	uint32_t most_slowdown;
	/* The periods are this many times those of the settings; a power of two, and 1 at first. */
	uint32_t slowdown;

	/* The load that led to it. */
	double cause;
	struct opd_effort short_start;
	struct opd_effort long_start;
	struct opd_streak far_over;
	struct opd_streak over;
	struct opd_streak under;
	/* How many long spans must have had room. */
	unsigned patience;
	/* When the rate last went up; 0 if it has gone down since. */
	uint64_t raised_at;
};

void opd_governor_start(struct opd_governor *governor, struct opd_effort now);

bool opd_governor_is_due(const struct opd_governor *governor, uint64_t time);

/** Judge the time since the last call. Returns whether the slowdown has changed. */
bool opd_governor_judge(struct opd_governor *governor, struct opd_effort now, uint32_t cpu_count);
