/* twins COUNT: takes COUNT page faults in a function that has a twin, and in a constructor. */
#include "lines.h"

#define APART __attribute__((noinline))

APART void idle(char *page, long count)
{
	while (count--)
		poke(page);
}

APART void working(char *page, long count)
{
	while (count--)
		poke(page);
}

/* Its two variants are aliases. */
struct Till {
	Till(char *page, long count);
};

APART Till::Till(char *page, long count)
{
	for (long i = 0; i < count; i += 2) {
		poke(page);
		poke(page);
	}
}

int main(int argc, char **argv)
{
	void *page = mmap(NULL, 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (page == MAP_FAILED)
		abort();
	working((char *)page, amount(argc, argv));
	Till((char *)page, amount(argc, argv));
	return 0;
}
