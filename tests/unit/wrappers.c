/* Stand-ins that the linker puts between our code and libc; local.mk lists them. */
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

/* No test can cut the power, and waiting for a busy disk would take most of the suite's time. */
int skipped_fsync(int fd) __asm__("__wrap_fsync");

int skipped_fsync(int fd)
{
	return fcntl(fd, F_GETFD) < 0 ? -1 : 0;
}
