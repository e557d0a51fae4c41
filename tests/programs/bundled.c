/* bundled FILE START FUNCTION: maps the library that lies START bytes into FILE, and runs the
 * function at that offset in it, which needs no relocation. */
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>

#ifdef LIBRARY
void in_the_bundle(void)
{
	for (long i = 0; i < 200000000; i++)
		__asm__ volatile("");
}
#else
int main(int argc, char **argv)
{
	if (argc != 4)
		abort();

	size_t function = strtoul(argv[3], NULL, 0);
	char *library = mmap(NULL, function + 1024, PROT_READ | PROT_EXEC, MAP_PRIVATE,
			     open(argv[1], O_RDONLY), strtol(argv[2], NULL, 0));

	((void (*)(void))(library + function))();
	return 0;
}
#endif
