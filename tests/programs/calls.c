/* Known calls. The argument chooses a part: recursion, threads and callbacks without one. */
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define TRACED __attribute__((noinline, used))

static volatile int sink;
static jmp_buf escape;

TRACED void t_leaf(void)
{
	sink++;
}

// NOLINTNEXTLINE(misc-no-recursion)
TRACED int t_fib(int n)
{
	sink++;
	return n < 2 ? n : t_fib(n - 1) + t_fib(n - 2);
}

TRACED int t_compare(const void *a, const void *b)
{
	t_leaf();
	return *(const int *)a - *(const int *)b;
}

TRACED void *t_worker(void *argument)
{
	for (int i = 0; i < 25; i++)
		t_leaf();
	sink += t_fib(5);
	return argument;
}

// NOLINTNEXTLINE(misc-no-recursion)
TRACED void t_dive(int depth, int jumps)
{
	if (depth)
		t_dive(depth - 1, jumps);
	else if (jumps)
		longjmp(escape, 1);
	sink++;
}

TRACED void t_catch(void)
{
	if (!setjmp(escape))
		t_dive(2, 1);
	t_leaf();
	sink++;
}

/* With -foptimize-sibling-calls, it jumps. */
TRACED void t_tail(void)
{
	sink++;
	t_leaf();
}

TRACED void t_handler(int signal)
{
	t_leaf(); // NOLINT(bugprone-signal-handler,cert-sig30-c)
	sink += signal;
}

TRACED void t_sleep(unsigned microseconds)
{
	usleep(microseconds);
	sink++;
}

TRACED void t_hang(void)
{
	sink += (int)write(STDOUT_FILENO, "ready\n", 6);
	pause();
	sink++;
}

static void plain(void)
{
	pthread_t threads[2];
	int numbers[40];

	for (int i = 0; i < 2; i++)
		pthread_create(&threads[i], NULL, t_worker, NULL);
	for (int i = 0; i < 40; i++)
		numbers[i] = i * 17 % 40;
	qsort(numbers, 40, sizeof(*numbers), t_compare);
	sink += t_fib(10);
	for (int i = 0; i < 2; i++)
		pthread_join(threads[i], NULL);
}

static void awkward(const char *self)
{
	for (int i = 0; i < 5; i++)
		t_catch();
	t_tail();
	signal(SIGUSR1, t_handler);
	raise(SIGUSR1);
	if (!fork()) {
		t_leaf();
		execl(self, self, "deep", "3", NULL);
	}
	wait(NULL);
}

int main(int argc, char **argv)
{
	int number = argc > 2 ? (int)strtol(argv[2], NULL, 10) : 0;

	if (argc < 2) {
		plain();
	} else if (!strcmp(argv[1], "deep")) {
		t_dive(number, 0);
	} else if (!strcmp(argv[1], "fib")) {
		sink += t_fib(number);
	} else if (!strcmp(argv[1], "hang")) {
		t_hang();
	} else if (!strcmp(argv[1], "sleep")) {
		for (int i = 0; i < 10; i++)
			t_sleep(i ? 1000 : 50000);
	} else {
		awkward(argv[0]);
		return 7;
	}
	return 0;
}
