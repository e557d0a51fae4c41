/* Stand-ins that the linker puts between our code and libc; local.mk lists them. */
#include <signal.h>

#include "tests/unit/support.h"

static _Thread_local size_t allocations;

size_t allocation_count(void)
{
	return allocations;
}

#define COUNT_CALLS(type, name, parameters, arguments)                                             \
	type real_##name parameters __asm__("__real_" #name);                                      \
	type counted_##name parameters __asm__("__wrap_" #name);                                   \
	type counted_##name parameters                                                             \
	{                                                                                          \
		allocations++;                                                                     \
		return real_##name arguments;                                                      \
	}

COUNT_CALLS(void *, malloc, (size_t size), (size))
COUNT_CALLS(void *, calloc, (size_t count, size_t size), (count, size))
COUNT_CALLS(void *, realloc, (void *old, size_t size), (old, size))
COUNT_CALLS(void *, reallocarray, (void *old, size_t count, size_t size), (old, count, size))
COUNT_CALLS(char *, strdup, (const char *text), (text))

static _Thread_local size_t calls_to_live;

void die_within(size_t calls)
{
	calls_to_live = calls;
}

static void age(void)
{
	if (calls_to_live && !--calls_to_live)
		raise(SIGKILL);
}

#define MAY_BE_FATAL(type, name, parameters, arguments)                                            \
	type real_##name parameters __asm__("__real_" #name);                                      \
	type fatal_##name parameters __asm__("__wrap_" #name);                                     \
	type fatal_##name parameters                                                               \
	{                                                                                          \
		age();                                                                             \
		return real_##name arguments;                                                      \
	}

MAY_BE_FATAL(ssize_t, write, (int fd, const void *data, size_t size), (fd, data, size))
MAY_BE_FATAL(int, renameat, (int from_fd, const char *from, int to_fd, const char *to),
	     (from_fd, from, to_fd, to))
MAY_BE_FATAL(int, unlinkat, (int fd, const char *name, int flags), (fd, name, flags))

/* No test can cut the power, and waiting for a busy disk would take most of the suite's time. */
int skipped_fsync(int fd) __asm__("__wrap_fsync");

int skipped_fsync(int fd)
{
	age();
	return fcntl(fd, F_GETFD) < 0 ? -1 : 0;
}
