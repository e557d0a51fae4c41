#include "libdb/odb_mapping.h"

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/mman.h>

#include "libop/base/error.h"

/* A signal handler has no context but this. It may take the lock, since it does so only for a
 * fault, and no mapping is touched under the lock. */
static struct {
	pthread_mutex_t lock;
	LIST_HEAD(, odb_mapping) all;
	bool has_handler;
	struct sigaction earlier;
} mappings = { .lock = PTHREAD_MUTEX_INITIALIZER };

static bool cut_off(uintptr_t address)
{
	struct odb_mapping *mapping;

	pthread_mutex_lock(&mappings.lock);
	LIST_FOREACH (mapping, &mappings.all, link)
		if (address - (uintptr_t)mapping->start < mapping->size)
			break;
	pthread_mutex_unlock(&mappings.lock);
	if (!mapping || mmap(mapping->start, mapping->size, PROT_READ | PROT_WRITE,
			     MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) == MAP_FAILED)
		return false;
	mapping->is_cut_off = true;
	return true;
}

static void on_bus_error(int number, siginfo_t *info, void *context)
{
	int saved_errno = errno;

	(void)context;
	if (info->si_code != BUS_ADRERR || !cut_off((uintptr_t)info->si_addr)) {
		sigaction(number, &mappings.earlier, NULL);
		raise(number);
	}
	errno = saved_errno;
}

int odb_mapping_open(struct odb_mapping *mapping, int fd, size_t size)
{
	struct sigaction action = { .sa_sigaction = on_bus_error, .sa_flags = SA_SIGINFO };
	void *start = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

	if (start == MAP_FAILED)
		return op_errno();
	*mapping = (struct odb_mapping){ .start = start, .size = size };
	pthread_mutex_lock(&mappings.lock);
	if (!mappings.has_handler)
		mappings.has_handler = !sigaction(SIGBUS, &action, &mappings.earlier);
	LIST_INSERT_HEAD(&mappings.all, mapping, link);
	pthread_mutex_unlock(&mappings.lock);
	return 0;
}

void odb_mapping_close(struct odb_mapping *mapping)
{
	if (!mapping->start)
		return;
	pthread_mutex_lock(&mappings.lock);
	LIST_REMOVE(mapping, link);
	pthread_mutex_unlock(&mappings.lock);
	munmap(mapping->start, mapping->size);
	mapping->start = NULL;
}
