/* Tells a service manager how the daemon is, as sd_notify(3) describes. Without one, does nothing.
 */
#pragma once

#include <stdint.h>
#include <sys/socket.h>
#include <sys/un.h>

struct opd_notifier {
	int fd;
	struct sockaddr_un address;
	socklen_t address_size;
	/* 0 without a watchdog. */
	uint64_t feeding_interval;
};

/** Find the manager in the environment. */
void opd_notifier_open(struct opd_notifier *notifier);

void opd_notifier_close(struct opd_notifier *notifier);

/** Never waits. Thread-safe. */
void opd_notify(const struct opd_notifier *notifier, const char *state);
