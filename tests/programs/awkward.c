/* awkward WAY COUNT: touch() takes that many page faults, under callers that are hard to find.
 * With the way "all" it says "ready" and goes through several of them for ever. */
#include <alloca.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "work.h"

#define NO_TAIL_CALL() __asm__ volatile("")
#define ESCAPE(pointer) __asm__ volatile("" : : "r"(pointer) : "memory")

static char *page;
static long count;
static int spins;

VISIBLE void touch(void)
{
	for (long left = count; left > 0; left--) {
		*(volatile char *)page = 1;
		madvise(page, 1, MADV_DONTNEED);
	}
	for (volatile int i = 0; i < spins; i++)
		continue;
}

VISIBLE void plain(void)
{
	touch();
	NO_TAIL_CALL();
}

VISIBLE void handler(int number)
{
	(void)number;
	touch();
	NO_TAIL_CALL();
}

VISIBLE void signalled(void)
{
	signal(SIGUSR1, handler);
	raise(SIGUSR1);
	NO_TAIL_CALL();
}

/* A variable size on top of an alignment takes a second pointer. */
VISIBLE void realigned(void)
{
	_Alignas(128) char block[128];
	char *more = alloca((size_t)count % 64 + 1);

	ESCAPE(block);
	ESCAPE(more);
	touch();
	ESCAPE(more);
}

VISIBLE int compare(const void *a, const void *b)
{
	touch();
	return *(const int *)a - *(const int *)b;
}

VISIBLE void called_back(void)
{
	qsort((int[]){ 2, 1 }, 2, sizeof(int), compare);
	NO_TAIL_CALL();
}

VISIBLE void recurse(int frames) /* NOLINT(misc-no-recursion) */
{
	if (frames > 1)
		recurse(frames - 1);
	else
		touch();
	NO_TAIL_CALL();
}

VISIBLE void deep(void)
{
	recurse(600);
	NO_TAIL_CALL();
}

VISIBLE __attribute__((noreturn)) void leave(void)
{
	touch();
	_exit(0);
}

VISIBLE void last_call(void)
{
	leave();
}

VISIBLE void vforked(void)
{
	pid_t child = vfork(); /* NOLINT(clang-analyzer-security.insecureAPI.vfork) */

	if (!child)
		leave(); /* NOLINT(clang-analyzer-unix.Vfork) */
	waitpid(child, NULL, 0);
}

VISIBLE void *thread(void *unused)
{
	touch();
	return unused;
}

VISIBLE void threaded(void)
{
	pthread_t other;

	pthread_create(&other, NULL, thread, NULL);
	pthread_join(other, NULL);
}

VISIBLE void wide(void)
{
	char buffer[200000];

	memset(buffer, 0, sizeof(buffer));
	ESCAPE(buffer);
	touch();
	ESCAPE(buffer);
}

/* Those that "all" goes through come first. */
static const struct {
	const char *name;
	void (*go)(void);
} ways[] = {
	{ "plain", plain },	    { "signalled", signalled },
	{ "realigned", realigned }, { "called_back", called_back },
	{ "deep", deep },	    { "last_call", last_call },
	{ "vforked", vforked },	    { "threaded", threaded },
	{ "wide", wide },
};

int main(int argc, char **argv)
{
	page = mmap(NULL, 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	count = amount(argc - 1, argv + 1);
	if (page == MAP_FAILED)
		abort();
	if (!strcmp(argv[1], "all")) {
		spins = 2000;
		wait_for_test();
		for (unsigned i = 0;; i++)
			ways[i % 5].go();
	}
	for (size_t i = 0; i < sizeof(ways) / sizeof(*ways); i++)
		if (!strcmp(argv[1], ways[i].name))
			ways[i].go();
	return 0;
}
