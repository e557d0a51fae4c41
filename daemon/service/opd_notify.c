#include "daemon/service/opd_notify.h"

#include <stddef.h>
#include <string.h>

#include "libop/base/cleanup.h"
#include "libop/base/parse.h"

/* So that a lost message or a slow turn of the loop does no harm. */
enum { FEEDINGS_PER_TIMEOUT = 4 };

static uint64_t number_in(const char *variable, uint64_t fallback)
{
	const char *text = getenv(variable);

	if (text)
		op_parse_number(text, UINT64_MAX / 1000, &fallback);
	return fallback;
}

void opd_notifier_open(struct opd_notifier *notifier)
{
	const char *path = getenv("NOTIFY_SOCKET");
	size_t length = path ? strlen(path) : 0;
	uint64_t self = (uint64_t)getpid();

	*notifier = (struct opd_notifier){ .fd = -1, .address.sun_family = AF_UNIX };
	if (!length || length >= sizeof(notifier->address.sun_path) || !strchr("/@", *path))
		return;
	memcpy(notifier->address.sun_path, path, length + 1);
	if (*path == '@')
		notifier->address.sun_path[0] = '\0';
	notifier->address_size = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + length);
	notifier->fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	if (number_in("WATCHDOG_PID", self) == self)
		notifier->feeding_interval =
			number_in("WATCHDOG_USEC", 0) * 1000 / FEEDINGS_PER_TIMEOUT;
}

void opd_notifier_close(struct opd_notifier *notifier)
{
	op_closep(&notifier->fd);
}

void opd_notify(const struct opd_notifier *notifier, const char *state)
{
	if (notifier->fd >= 0)
		sendto(notifier->fd, state, strlen(state), MSG_NOSIGNAL,
		       (const struct sockaddr *)&notifier->address, notifier->address_size);
}
