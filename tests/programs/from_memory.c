/* from_memory FILE MILLISECONDS [FUNCTION]: copies FILE to a memfd, and runs it from there: as a
 * program, or as a library with that function. */
#include <dlfcn.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/sendfile.h>

#include "work.h"

int main(int argc, char **argv)
{
	int fd = memfd_create("payload", 0);
	char path[32];

	if (argc < 3 || sendfile(fd, open(argv[1], O_RDONLY), NULL, 1 << 30) <= 0)
		abort();
	if (argc == 3)
		return fexecve(fd, argv + 1, environ);
	snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
	((void (*)(long))dlsym(dlopen(path, RTLD_NOW), argv[3]))(amount(argc - 1, argv + 1));
	return 0;
}
