/* waits WAY AMOUNT: spends time off the CPU. For each function that waits, it then prints a line
 * with its name and the microseconds that it took by the clock, less those on a CPU. */
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>

#include "work.h"

enum { NAP = 100, NAPS = 1000, CROWD = 300, DOZE = 10000 };

static long milliseconds;
static int ends[2];
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

/* It stands still while the thread runs. */
static long microseconds_off(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000000 + now.tv_nsec / 1000 - thread_microseconds();
}

VISIBLE void *measure(void *function)
{
	long start = microseconds_off();
	const char *name = ((const char *(*)(void))function)();

	printf("%s %ld\n", name, microseconds_off() - start);
	return NULL;
}

static pthread_t start(const char *(*function)(void))
{
	pthread_t thread;

	if (pthread_create(&thread, NULL, measure, (void *)function))
		abort();
	return thread;
}

/* Unlike the C library's own ways to sleep, syscall() leaves the frame pointer alone. */
VISIBLE const char *slumber(void)
{
	struct timespec time = { milliseconds / 1000, milliseconds % 1000 * 1000000 };

	syscall(SYS_nanosleep, &time, NULL);
	return __func__;
}

VISIBLE const char *nap(void)
{
	for (int i = 0; i < NAPS; i++)
		usleep(NAP);
	return __func__;
}

VISIBLE const char *doze(void)
{
	for (long left = milliseconds * 1000; left > 0; left -= DOZE)
		usleep(DOZE);
	return __func__;
}

VISIBLE const char *compete(void)
{
	spin(milliseconds);
	return __func__;
}

VISIBLE const char *lock(void)
{
	pthread_mutex_lock(&mutex);
	return __func__;
}

VISIBLE const char *receive(void)
{
	char ignored;

	if (read(ends[0], &ignored, 1) < 0)
		abort();
	return __func__;
}

VISIBLE const char *held(void)
{
	wait_for_test();
	return __func__;
}

static void all_at_once(const char *(*function)(void), int count)
{
	pthread_t threads[CROWD];

	for (int i = 0; i < count; i++)
		threads[i] = start(function);
	for (int i = 0; i < count; i++)
		pthread_join(threads[i], NULL);
}

static void share_a_cpu(void)
{
	cpu_set_t one = { 0 };

	CPU_SET((size_t)sched_getcpu(), &one);
	if (sched_setaffinity(0, sizeof(one), &one))
		abort();
	all_at_once(compete, 3);
}

static void wait_for_each_other(void)
{
	if (pipe(ends) || pthread_mutex_lock(&mutex))
		abort();

	pthread_t locker = start(lock);
	pthread_t receiver = start(receive);

	measure((void *)slumber);
	pthread_mutex_unlock(&mutex);
	close(ends[1]);
	pthread_join(locker, NULL);
	pthread_join(receiver, NULL);
}

int main(int argc, char **argv)
{
	milliseconds = amount(argc - 1, argv + 1);
	if (!strcmp(argv[1], "sleeps")) {
		measure((void *)nap);
		measure((void *)slumber);
	} else if (!strcmp(argv[1], "held")) {
		measure((void *)held);
		measure((void *)slumber);
	} else if (!strcmp(argv[1], "rivals")) {
		share_a_cpu();
	} else if (!strcmp(argv[1], "partners")) {
		wait_for_each_other();
	} else if (!strcmp(argv[1], "crowd")) {
		all_at_once(doze, CROWD);
	}
	return 0;
}
