/* awkward WAY COUNT [wide]: touch() takes that many page faults, under callers that are hard to
 * find. With "wide", those lie under frames that no copy of the stack reaches across.
 * With the way "all" it says "ready" and goes through several of them for ever. */
#include <alloca.h>
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "work.h"

#ifndef ROOM
#define ROOM 8
#endif

#ifdef ROWS
#define TEXT(number) #number
#define REPEAT(number) ".rept " TEXT(number) " / 2;"

/* Never run. It makes the unwind table that long. */
__asm__(".text; .cfi_startproc;" REPEAT(
	ROWS) "nop; .cfi_def_cfa_offset 16;"
	      "nop; .cfi_def_cfa_offset 32; .endr; nop; .cfi_endproc");
#endif

static char *page;
static long count;
static int spins;
static bool is_wide;

VISIBLE void touch(void)
{
	for (long left = count; left > 0; left--) {
		*(volatile char *)page = 1;
		madvise(page, 1, MADV_DONTNEED); /* NOLINT(bugprone-signal-handler,cert-sig30-c) */
	}
	for (volatile int i = 0; i < spins; i++)
		continue;
}

/* A copy can have both ends of a stack, so it takes two. */
VISIBLE void wide(void (*go)(void), int frames) /* NOLINT(misc-no-recursion) */
{
	char buffer[100000];

	memset(buffer, 0, sizeof(buffer));
	ESCAPE(buffer);
	if (frames > 1)
		wide(go, frames - 1);
	else
		go();
	ESCAPE(buffer);
}

/* A function would show in stacks, even inlined. */
#define ENTER(go) (is_wide ? wide(go, 2) : (go)())

VISIBLE void plain(void)
{
	char room[ROOM];

	ESCAPE(room);
	touch();
	ESCAPE(room);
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
	ENTER(touch);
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

#ifndef STATIC
enum { RELAYS = 12 };

typedef void relay(void (*next)(void));

static relay *load(const char *path, const char *name, void **ret_library)
{
	*ret_library = dlopen(path, RTLD_NOW);

	void *function = *ret_library ? dlsym(*ret_library, name) : NULL;

	if (!function)
		abort();
	return (relay *)function;
}

/* Through ./0.so, ./1.so and so on. */
VISIBLE void relayed(void)
{
	static int passed;
	char path[32];
	void *library;

	snprintf(path, sizeof(path), "./%d.so", passed);
	if (passed++ < RELAYS)
		load(path, "pass", &library)(relayed);
	else
		touch();
	NO_TAIL_CALL();
}

/* Fails unless ./second.so comes to lie where ./first.so was. */
VISIBLE void reloaded(void)
{
	void *library;
	relay *first = load("./first.so", "first", &library);

	first(touch);
	dlclose(library);

	relay *second = load("./second.so", "second", &library);

	if (second != first)
		abort();
	second(touch);
	NO_TAIL_CALL();
}
#endif

/* The faults are in the vDSO. */
VISIBLE void timed(void)
{
	for (long left = count; left > 0; left--) {
		clock_gettime(CLOCK_MONOTONIC_COARSE, (struct timespec *)page);
		madvise(page, 1, MADV_DONTNEED);
	}
}

#ifdef PAGE
/* The faults are in a stub of the PLT, which lies in the pages before this function's own.
 * A timer would not do: some CPUs hardly ever take an interrupt there. */
VISIBLE __attribute__((aligned(PAGE))) void stubbed(void)
{
	extern char file_start[] __asm__("__executable_start");

	for (long left = count; left > 0; left--) {
		madvise(file_start, (size_t)stubbed - (size_t)file_start, MADV_DONTNEED);
		ESCAPE(pthread_getconcurrency());
	}
}
#endif

VISIBLE void all(void)
{
	static void (*const some[])(void) = { plain, signalled, realigned, called_back, deep };

	spins = 2000;
	wait_for_test();
	for (size_t i = 0;; i++)
		some[i % (sizeof(some) / sizeof(*some))]();
}

#define WAY(function)                                                                              \
	{                                                                                          \
#function, function                                                                \
	}

static const struct {
	const char *name;
	void (*go)(void);
} ways[] = {
	WAY(plain),	  WAY(signalled), WAY(sidetracked), WAY(realigned),
	WAY(called_back), WAY(deep),	  WAY(last_call),   WAY(vforked),
	WAY(threaded),	  WAY(crowded),	  WAY(timed),	    WAY(all),
#ifndef STATIC
	WAY(relayed),	  WAY(reloaded),
#endif
#ifdef PAGE
	WAY(stubbed),
#endif
};

int main(int argc, char **argv)
{
	page = mmap(NULL, 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	count = amount(argc - 1, argv + 1);
	is_wide = argc > 3;
	if (page == MAP_FAILED)
		abort();
	for (size_t i = 0; i < sizeof(ways) / sizeof(*ways); i++)
		if (!strcmp(argv[1], ways[i].name))
			ENTER(ways[i].go);
	return 0;
}
