#include "daemon/opd_repair.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include "libop/base/cleanup.h"
#include "libop/control/socket.h"

#define LOOK_INTERVAL OP_SECOND
/* A look is not worth a wake-up of its own, if a round of samples brings one by then. */
#define LOOK_SLACK (500 * OP_MILLISECOND)

static bool has_socket(const struct opd_repair *repair)
{
	struct sockaddr_un address = { 0 };
	socklen_t size = sizeof(address) - 1;
	struct stat status;

	/* The address leads through the store's descriptor. */
	return !getsockname(repair->listen_fd, (struct sockaddr *)&address, &size) &&
	       !lstat(address.sun_path, &status);
}

static bool has_log(const struct opd_repair *repair)
{
	return !faccessat(repair->store->samples_fd, ODB_LOG_FILE, F_OK, 0);
}

static int listen_again(const struct opd_repair *repair, struct op_error *error)
{
	OP_AUTO(op_closep) int fd = op_control_listen(repair->store->dir_fd);

	if (fd >= 0 && dup3(fd, repair->listen_fd, O_CLOEXEC) >= 0)
		return 0;

	int err = fd < 0 ? fd : op_errno();

	op_control_unlink(repair->store->dir_fd);
	return op_fail_system(error, err, "cannot make the control socket");
}

static int mend(const struct opd_repair *repair, struct op_error *error)
{
	bool had_socket = has_socket(repair);
	int err = odb_store_is_whole(repair->store) ? 0 : odb_store_repair(repair->store, error);

	if (!err && !had_socket)
		err = listen_again(repair, error);
	if (err)
		return err;
	err = opd_log_open(repair->log, repair->store->samples_fd);
	return err ? op_fail_system(error, err, "cannot open the log") : 0;
}

static void look(struct opd_repair *repair)
{
	bool was_needed = repair->is_needed;
	struct op_error error;

	repair->is_needed =
		!odb_store_is_whole(repair->store) || !has_socket(repair) || !has_log(repair);
	if (!repair->is_needed || !was_needed)
		return;

	int err = mend(repair, &error);

	if (!err)
		opd_log_warn(repair->log, "made again what was removed of %s", repair->store->path);
	else if (!repair->has_failed)
		opd_log_warn(repair->log, "cannot make again what was removed of %s: %s",
			     repair->store->path, error.message);
	repair->is_needed = repair->has_failed = err;
}

int opd_repair_work(struct opd_repair *repair)
{
	uint64_t now = op_now();

	if (now >= repair->due_at) {
		look(repair);
		repair->due_at = now + (repair->is_needed ? ODB_REMOVAL_GRACE : LOOK_INTERVAL);
	}
	return (int)((repair->due_at + (repair->is_needed ? 0 : LOOK_SLACK) - now) /
		     OP_MILLISECOND) +
	       1;
}
