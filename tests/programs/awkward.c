/* awkward WAY COUNT [wide]: touch() takes that many page faults, under callers that are hard to
 * find. With "wide", those lie under a frame that no copy of the stack reaches across.
 * With the way "all" it says "ready" and goes through several of them for ever. */
#include <alloca.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "work.h"

#define NO_TAIL_CALL() __asm__ volatile("")
#define ESCAPE(pointer) __asm__ volatile("" : : "r"(pointer) : "memory")

static char *page;
static long count;
static int spins;
static bool is_wide;

VISIBLE void touch(void)
{
	for (long left = count; left > 0; left--) {
		*(volatile char *)page = 1;
		madvise(page, 1, MADV_DONTNEED);
	}
	for (volatile int i = 0; i < spins; i++)
		continue;
}

VISIBLE void wide(void (*go)(void))
{
	char buffer[200000];

	memset(buffer, 0, sizeof(buffer));
	ESCAPE(buffer);
	go();
	ESCAPE(buffer);
}

INLINED void enter(void (*go)(void))
{
	if (is_wide)
		wide(go);
	else
		go();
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

VISIBLE void sidetracked(void)
{
	static char stack[1 << 17];

	sigaltstack(&(stack_t){ .ss_sp = stack, .ss_size = sizeof(stack) }, NULL);
	sigaction(SIGUSR1, &(struct sigaction){ .sa_handler = handler, .sa_flags = SA_ONSTACK },
		  NULL);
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
	enter(touch);
	return unused;
}

VISIBLE void threaded(void)
{
	pthread_t other;

	pthread_create(&other, NULL, thread, NULL);
	pthread_join(other, NULL);
}

/* Each page is a mapping of its own, and the kernel's tree of them grows tall. */
VISIBLE void crowded(void)
{
	for (int i = 0; i < 20000; i++)
		if (mmap(NULL, 1, i % 2 ? PROT_READ : PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1,
			 0) == MAP_FAILED)
			abort();
	called_back();
	NO_TAIL_CALL();
}

/* Those that "all" goes through come first. */
static const struct {
	const char *name;
	void (*go)(void);
} ways[] = {
	{ "plain", plain },
	{ "signalled", signalled },
	{ "realigned", realigned },
	{ "called_back", called_back },
	{ "deep", deep },
	{ "last_call", last_call },
	{ "vforked", vforked },
	{ "threaded", threaded },
	{ "sidetracked", sidetracked },
	{ "crowded", crowded },
};

int main(int argc, char **argv)
{
	page = mmap(NULL, 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	count = amount(argc - 1, argv + 1);
	is_wide = argc > 3;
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
			enter(ways[i].go);
	return 0;
}
