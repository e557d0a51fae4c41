/* greetings COUNT: starts that many threads, one after the other, and wakes each just as it goes to
 * sleep for the first time. Prints the microseconds that all this took. */
#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/syscall.h>

#include "work.h"

static atomic_int has_come;
static int word;

VISIBLE void *greeted(void *unused)
{
	has_come = 1;
	syscall(SYS_futex, &word, FUTEX_WAIT_PRIVATE, 0, NULL);
	return unused;
}

static void greet(long delay)
{
	pthread_t thread;

	has_come = 0;
	if (pthread_create(&thread, NULL, greeted, NULL))
		abort();
	while (!has_come)
		sched_yield();
	for (volatile long i = 0; i < delay; i++)
		continue;
	while (!syscall(SYS_futex, &word, FUTEX_WAKE_PRIVATE, 1))
		sched_yield();
	pthread_join(thread, NULL);
}

static long microseconds(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

int main(int argc, char **argv)
{
	long start = microseconds();

	for (long left = amount(argc, argv); left > 0; left--)
		greet(left * 7 % 4000);
	printf("%ld\n", microseconds() - start);
	return 0;
}
