/* Tells whether reading a process's memory map would wait, as it does for as long as a thread of
 * that process is held up in a page fault by a frozen disk or a dead server. */
#pragma once

#include "libop/base/worker.h"

/** All zeros is ready for use. */
struct opd_locks {
	struct op_worker *worker;
	bool has_released;
};

void opd_locks_free(struct opd_locks *locks);

/** Try on another thread. Waits a second at most, and hardly at all when that comes often. */
bool opd_locks_is_held(struct opd_locks *locks, uint32_t pid, uint32_t tid);

/** Whether a lock that was held has been released since the last call. */
bool opd_locks_take_release(struct opd_locks *locks);
