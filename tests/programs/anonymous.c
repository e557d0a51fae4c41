/* anonymous MILLISECONDS: spends them in code that no file holds, and prints its address. */
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#include "countdown.h"

int main(int argc, char **argv)
{
	char *code = mmap(NULL, sizeof(countdown), PROT_READ | PROT_WRITE,
			  MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (code == MAP_FAILED)
		abort();
	memcpy(code, countdown, sizeof(countdown));
	if (mprotect(code, sizeof(countdown), PROT_READ | PROT_EXEC) < 0)
		abort();
	printf("%p\n", (void *)code);
	count_down(code, amount(argc, argv));
	return 0;
}
