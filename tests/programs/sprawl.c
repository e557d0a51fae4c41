/* sprawl COUNT: touch() takes that many page faults, each under a stack of its own. */
#include <sys/mman.h>

#include "work.h"

enum { DEPTH = 40 };

static char *page;

VISIBLE void touch(void)
{
	*(volatile char *)page = 1;
	madvise(page, 1, MADV_DONTNEED);
}

/* Each bit of @path picks one of two calls. */
VISIBLE void descend(unsigned long path, int depth) /* NOLINT(misc-no-recursion) */
{
	if (!depth) {
		touch();
	} else if (path & 1) {
		descend(path >> 1, depth - 1);
		__asm__ volatile("nop");
	} else {
		descend(path >> 1, depth - 1);
		__asm__ volatile("nop; nop");
	}
}

int main(int argc, char **argv)
{
	page = mmap(NULL, 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (page == MAP_FAILED)
		abort();
	for (long left = amount(argc, argv); left > 0; left--)
		descend((unsigned long)left * 2654435761UL, DEPTH);
	return 0;
}
