/* foreign FILE OFFSET: calls the function at that offset of a file, whatever its header says. */
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "work.h"

/* It refers to nothing else, so it runs from any copy of this program. */
VISIBLE void count_down(long left)
{
	while (left--)
		__asm__ volatile("");
}

int main(int argc, char **argv)
{
	int fd = argc > 2 ? open(argv[1], O_RDONLY) : -1;
	struct stat status;

	if (fstat(fd, &status) < 0)
		abort();

	char *file = mmap(NULL, status.st_size, PROT_READ | PROT_EXEC, MAP_PRIVATE, fd, 0);

	if (file == MAP_FAILED)
		abort();
	while (thread_microseconds() < 100000)
		((void (*)(long))(file + strtol(argv[2], NULL, 16)))(1000000);
	return 0;
}
