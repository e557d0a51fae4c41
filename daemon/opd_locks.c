#include "daemon/opd_locks.h"

#include <fcntl.h>

#include "daemon/opd_procfs.h"
#include "daemon/opd_user.h"
#include "libop/base/cleanup.h"

struct attempt {
	struct op_job job;
	struct opd_locks *locks;
	uint32_t tid;
	bool is_pending;
	/* Nobody waits for it any more. */
	bool is_late;
};

static void run_attempt(struct op_job *job)
{
	OP_AUTO(op_closep) int fd = opd_procfs_open(((struct attempt *)job)->tid, "maps", O_RDONLY);
	char text[4096];

	/* Newer kernels lock each mapping by itself. */
	while (read(fd, text, sizeof(text)) > 0)
		continue;
}

static void finish_attempt(struct op_job *job)
{
	struct attempt *attempt = (struct attempt *)job;

	attempt->is_pending = false;
	if (attempt->is_late) {
		attempt->locks->has_released = true;
		free(attempt);
	}
}

void opd_locks_free(struct opd_locks *locks)
{
	op_worker_destroy(OP_TAKE(locks->worker));
}

bool opd_locks_is_held(struct opd_locks *locks, uint32_t pid, uint32_t tid)
{
	struct op_lane lane = { opd_user_of(pid), pid };

	if (!locks->worker && op_worker_create("op-locks", &locks->worker))
		return false;
	if (op_worker_is_behind(locks->worker, lane, 0))
		return true;

	struct attempt *attempt = malloc(sizeof(*attempt));

	if (!attempt)
		return false;
	*attempt = (struct attempt){
		{ run_attempt, finish_attempt, .lane = lane }, locks, tid, .is_pending = true
	};
	op_worker_submit(locks->worker, &attempt->job);
	op_worker_await(locks->worker, attempt->job.submitted_at, &attempt->is_pending);
	attempt->is_late = attempt->is_pending;
	if (attempt->is_late)
		return true;
	free(attempt);
	return false;
}

bool opd_locks_take_release(struct opd_locks *locks)
{
	if (locks->worker)
		op_worker_collect(locks->worker);

	bool has_released = locks->has_released;

	locks->has_released = false;
	return has_released;
}
