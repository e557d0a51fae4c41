/* flood COUNT: makes the kernel announce a mapping that many times. */
#include <sys/mman.h>

#include "work.h"

int main(int argc, char **argv)
{
	void *page = mmap(NULL, 1, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	for (long left = amount(argc, argv); left > 0; left--)
		if (mprotect(page, 1, PROT_READ | PROT_EXEC) || mprotect(page, 1, PROT_READ))
			abort();
	return 0;
}
