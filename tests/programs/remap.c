/* remap copy|other MILLISECONDS: replaces the pages of a function with anonymous memory, and runs
 * what it put there: the same code, as for huge pages, or other code. */
#include <string.h>
#include <sys/mman.h>

#include "countdown.h"

enum { PAGES = 64 << 10 };

__attribute__((aligned(PAGES), section(".text.zz_moved"))) VISIBLE void moved(long milliseconds)
{
	spin(milliseconds);
}

__attribute__((aligned(PAGES), section(".text.zz_moved"))) VISIBLE void stays(void)
{
}

int main(int argc, char **argv)
{
	static char saved[PAGES];
	char *code = (char *)moved;
	int is_copy = !strcmp(argv[1], "copy");

	memcpy(saved, code, PAGES);
	if (mmap(code, PAGES, PROT_READ | PROT_WRITE | PROT_EXEC,
		 MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == MAP_FAILED)
		abort();
	memcpy(code, is_copy ? (void *)saved : countdown, is_copy ? PAGES : sizeof(countdown));
	__builtin___clear_cache(code, code + PAGES);
	if (mprotect(code, PAGES, PROT_READ | PROT_EXEC))
		abort();
	wait_for_test();
	if (is_copy)
		moved(amount(argc - 1, argv + 1));
	else
		count_down(code, amount(argc - 1, argv + 1));
	return 0;
}
