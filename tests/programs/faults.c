/* faults COUNT: touch() takes that many page faults. Nearly all the time goes to the kernel. */
#include <sys/mman.h>

#include "work.h"

/* It makes calls itself, so it has a frame of its own. */
VISIBLE void touch(char *page, long count)
{
	while (count--) {
		*(volatile char *)page = 1;
		madvise(page, 1, MADV_DONTNEED);
	}
}

int main(int argc, char **argv)
{
	char *page = mmap(NULL, 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (page == MAP_FAILED)
		abort();
	wait_for_test();
	touch(page, amount(argc, argv));
	return 0;
}
