/* The thread allocates nothing, and always takes the same path so that its pages are in: a main
 * thread that waits in a page fault can hold up every other fault. */
#include "daemon/service/opd_watchdog.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/param.h>

#include "libop/base/cleanup.h"
#include "libop/base/clock.h"
#include "libop/base/error.h"
#include "libop/base/worker.h"

struct opd_watchdog {
	const struct opd_notifier *notifier;
	int interval_ms;
	int stop_fd;
	pthread_t thread;
	bool has_thread;
	/* Atomic. */
	bool has_turned;
};

/* The letter in "TID (COMM) STATE ...", or 0. */
static char state_of(int threads_fd, const char *tid)
{
	char text[NAME_MAX + 8];

	snprintf(text, sizeof(text), "%s/stat", tid);

	OP_AUTO(op_closep) int fd = openat(threads_fd, text, O_RDONLY | O_CLOEXEC);
	ssize_t size = fd < 0 ? 0 : read(fd, text, sizeof(text));
	const char *end = size > 2 ? memrchr(text, ')', (size_t)size - 2) : NULL;

	return end ? end[2] : '\0';
}

/* The main thread waits for the kernel, or sleeps while a worker does. */
static bool is_held_by_kernel(void)
{
	OP_AUTO(op_closep) int threads_fd = open("/proc/self/task", O_DIRECTORY | O_CLOEXEC);
	_Alignas(struct dirent64) char entries[2048];
	bool is_main_running = false;
	bool is_any_held = false;

	for (ssize_t size; (size = getdents64(threads_fd, entries, sizeof(entries))) > 0;) {
		for (const char *next = entries; next < entries + size;) {
			const struct dirent64 *entry = (const void *)next;
			char state = state_of(threads_fd, entry->d_name);

			is_main_running |=
				state == 'R' && strtol(entry->d_name, NULL, 10) == getpid();
			is_any_held |= state == 'D';
			next += entry->d_reclen;
		}
	}
	return is_any_held && !is_main_running;
}

static void *run(void *argument)
{
	struct opd_watchdog *watchdog = argument;

	do {
		bool is_held = is_held_by_kernel();

		if (__atomic_exchange_n(&watchdog->has_turned, false, __ATOMIC_RELAXED) || is_held)
			opd_notify(watchdog->notifier, "WATCHDOG=1");
	} while (poll(&(struct pollfd){ watchdog->stop_fd, POLLIN, 0 }, 1, watchdog->interval_ms) <
		 1);
	return NULL;
}

OP_DEFINE_CLEANUP(struct opd_watchdog, opd_watchdog_destroy)

int opd_watchdog_start(const struct opd_notifier *notifier, struct opd_watchdog **ret)
{
	*ret = NULL;
	if (!notifier->feeding_interval)
		return 0;

	OP_AUTO(opd_watchdog_destroyp) struct opd_watchdog *watchdog = malloc(sizeof(*watchdog));

	if (!watchdog)
		return -ENOMEM;
	*watchdog = (struct opd_watchdog){
		.notifier = notifier,
		.interval_ms = (int)MIN(notifier->feeding_interval / OP_MILLISECOND + 1, INT_MAX),
		.stop_fd = eventfd(0, EFD_CLOEXEC),
	};

	int err = watchdog->stop_fd < 0
			  ? op_errno()
			  : op_thread_start(&watchdog->thread, "op-watchdog", run, watchdog);

	if (err)
		return err;
	watchdog->has_thread = true;
	*ret = OP_TAKE(watchdog);
	return 0;
}

void opd_watchdog_destroy(struct opd_watchdog *watchdog)
{
	if (!watchdog)
		return;
	if (watchdog->has_thread) {
		eventfd_write(watchdog->stop_fd, 1);
		pthread_join(watchdog->thread, NULL);
	}
	op_closep(&watchdog->stop_fd);
	free(watchdog);
}

int opd_watchdog_note_turn(struct opd_watchdog *watchdog)
{
	if (!watchdog)
		return INT_MAX;
	__atomic_store_n(&watchdog->has_turned, true, __ATOMIC_RELAXED);
	return watchdog->interval_ms / 2 + 1;
}
