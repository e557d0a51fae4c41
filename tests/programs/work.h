/* What the test programs share. Their work is measured in CPU time or in events, so their true
 * profile is the same on a slow, a fast and a busy machine. */
#pragma once

#include <stdlib.h>
#include <time.h>
#include <unistd.h>

/* A function that must show in profiles, and one that must not. */
#define VISIBLE __attribute__((noinline))
#define INLINED static inline __attribute__((always_inline))

/* Keep the caller's frame on the stack, and a buffer in it. */
#define NO_TAIL_CALL() __asm__ volatile("")
#define ESCAPE(pointer) __asm__ volatile("" : : "r"(pointer) : "memory")

INLINED long thread_microseconds(void)
{
	struct timespec now;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
	return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

/* Use this much CPU time in the calling function. */
INLINED void spin(long milliseconds)
{
	long end = thread_microseconds() + milliseconds * 1000;

	do {
		unsigned long state = 1;

		for (int i = 0; i < 100000; i++) {
			state = state * 2654435761UL + 1;
			__asm__ volatile("" : "+r"(state));
		}
	} while (thread_microseconds() < end);
}

/* The first argument: how much work to do. */
static inline long amount(int argc, char **argv)
{
	if (argc < 2)
		abort();
	return strtol(argv[1], NULL, 10);
}

/* Say "ready", and wait until the test closes our input. */
static inline void wait_for_test(void)
{
	char ignored;

	if (write(STDOUT_FILENO, "ready\n", 6) < 0 || read(STDIN_FILENO, &ignored, 1) < 0)
		abort();
}
