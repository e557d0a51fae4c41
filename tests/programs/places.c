/* places COUNT: touch() takes page faults in every kind of memory, a multiple of COUNT in each.
 * With -DLIBRARY, this is the library that it needs. */
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "work.h"

enum { PAGE = 1 << 16 };

#define PAGES(name, count) char name[(count)*PAGE] __attribute__((aligned(PAGE)))

char *page_of_library(void);

#ifdef LIBRARY
static PAGES(in_library, 1);

char *page_of_library(void)
{
	return in_library;
}
#else
PAGES(initialised, 1) = { 1 };
PAGES(zeroed, 3);
const PAGES(constant, 1) = { 1 };

VISIBLE void touch(const char *page, long count)
{
	while (count--) {
		madvise((void *)page, 1, MADV_DONTNEED);
		(void)*(const volatile char *)page;
	}
}

static char *aligned(char *address)
{
	return address + (PAGE - (unsigned long)address % PAGE);
}

/* Far enough down that the first fault makes the stack grow. */
VISIBLE void touch_stack(long count)
{
	touch(aligned(__builtin_frame_address(0)) - 32 * PAGE, count);
	NO_TAIL_CALL();
}

int main(int argc, char **argv)
{
	long count = amount(argc, argv);
	/* The kernel calls it the heap once it has grown. */
	char *heap = sbrk(PAGE) ? aligned(sbrk(2 * PAGE)) : NULL;
	char *anon = mmap(NULL, 1, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	char *file = mmap(NULL, 1, PROT_READ, MAP_PRIVATE, open("mapped", O_RDONLY), 0);

	if (anon == MAP_FAILED || file == MAP_FAILED)
		abort();
	wait_for_test();
	touch(initialised, count);
	touch(zeroed + 2 * PAGE, count);
	touch(constant, 3 * count);
	touch(page_of_library(), 4 * count);
	touch(heap, 5 * count);
	touch(anon, 6 * count);
	touch(file, 7 * count);
	touch_stack(8 * count);
	if (!fork()) {
		touch(zeroed, count);
		_exit(0);
	}
	wait(NULL);
	close(-1);
	printf("%p\n", (void *)anon);
	return 0;
}
#endif
