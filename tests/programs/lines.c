/* lines COUNT: takes COUNT page faults in the header, and twice and thrice that on two lines here.
 */
#include "lines.h"

VISIBLE void through_header(char *page, long count)
{
	while (count--)
		poke(page);
}

VISIBLE void directly(char *page, long count)
{
	for (long i = 0; i < 2 * count; i++) {
		*(volatile char *)page = 0x22; /* twice */
		madvise(page, 1, MADV_DONTNEED);
	}
	for (long i = 0; i < 3 * count; i++) {
		*(volatile char *)page = 0x33; /* thrice */
		madvise(page, 1, MADV_DONTNEED);
	}
}

int main(int argc, char **argv)
{
	char *page = mmap(NULL, 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (page == MAP_FAILED)
		abort();
	through_header(page, amount(argc, argv));
	directly(page, amount(argc, argv));
	return 0;
}
