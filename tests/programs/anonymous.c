/* anonymous MILLISECONDS: spends them in code that no file holds, and prints its address. */
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#include "work.h"

/* Counts its argument down to zero. */
#if defined(__x86_64__)
static const uint8_t countdown[] = { 0x48, 0xff, 0xcf, 0x75, 0xfb, 0xc3 };
#elif defined(__aarch64__)
static const uint32_t countdown[] = { 0xf1000400, 0x54ffffe1, 0xd65f03c0 };
#endif

int main(int argc, char **argv)
{
	char *code = mmap(NULL, sizeof(countdown), PROT_READ | PROT_WRITE,
			  MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (code == MAP_FAILED)
		abort();
	memcpy(code, countdown, sizeof(countdown));
	__builtin___clear_cache(code, code + sizeof(countdown));
	if (mprotect(code, sizeof(countdown), PROT_READ | PROT_EXEC) < 0)
		abort();
	printf("%p\n", (void *)code);
	while (thread_microseconds() < amount(argc, argv) * 1000)
		((void (*)(long))code)(1000000);
	return 0;
}
