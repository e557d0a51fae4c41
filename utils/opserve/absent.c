#include "utils/opserve/server.h"

int server_run(const struct server_settings *settings, int listen_fd, struct health *health,
	       struct op_error *error)
{
	(void)settings;
	(void)listen_fd;
	(void)health;
	return op_fail(error, -ENOTSUP, SERVER_MISSING);
}
