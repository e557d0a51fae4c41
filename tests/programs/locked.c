/* locked MILLISECONDS FILE: once its input closes, writes to a mapping of FILE in one thread while
 * another changes the memory map. On a frozen disk that keeps the map locked. Then it works. */
#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>

#include "work.h"

enum { SIZE = 4096 };

static void *write_to(void *page)
{
	*(volatile char *)page = 1;
	return NULL;
}

VISIBLE void afterwards(long milliseconds)
{
	spin(milliseconds);
}

int main(int argc, char **argv)
{
	int fd = argc < 3 ? -1 : open(argv[2], O_RDWR | O_CREAT, 0600);
	pthread_t writer;

	if (fd < 0 || ftruncate(fd, SIZE))
		abort();

	void *page = mmap(NULL, SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

	wait_for_test();
	if (page == MAP_FAILED || pthread_create(&writer, NULL, write_to, page))
		abort();
	usleep(300000);
	if (mmap(NULL, SIZE, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) == MAP_FAILED)
		abort();
	/* Until a recorder has noticed. */
	sleep(2);
	afterwards(amount(argc, argv));
	return 0;
}
