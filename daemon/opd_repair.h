/* Makes again what has been removed of the daemon's session directory: the store, the log and the
 * control socket. The recorder sees to its own tables. */
#pragma once

#include "daemon/opd_log.h"

/** The caller sets the first three fields and zeroes the rest. */
struct opd_repair {
	struct odb_store *store;
	struct opd_log *log;
	/* From op_control_listen(). A new socket gets the same number. */
	int listen_fd;

	uint64_t due_at;
	/* The last look found something missing. */
	bool is_needed;
	/* The log knows that it cannot be done. */
	bool has_failed;
};

/** Do what is due. Returns the milliseconds after which it wants to be called again at the latest.
 */
int opd_repair_work(struct opd_repair *repair);
