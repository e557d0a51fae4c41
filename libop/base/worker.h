/* Threads that run slow jobs for one owner. All calls come from the owner's thread.
 *
 * The jobs of a lane run in order, and lanes run side by side, so a job that hangs holds up only
 * its own lane. A user other than root gets a few of the threads at most. */
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/queue.h>

struct op_lane {
	/* Who can make the job wait. */
	uint32_t user;
	/* What it may wait for, such as a device. */
	uint64_t subject;
};

/** The first member of the owner's own job type. The owner sets the first three fields. */
struct op_job {
	/* Called on a worker's thread. It touches only what the job owns. */
	void (*run)(struct op_job *job);
	/* Called on the owner's thread afterwards, to take the result and free the job. */
	void (*finish)(struct op_job *job);
	struct op_lane lane;

	uint64_t submitted_at;
	bool is_running;
	struct op_job *next_in_lane;
	/* These three hold in the first job of a lane. */
	uint64_t first_since;
	struct op_job *last_in_lane;
	size_t lane_length;
	TAILQ_ENTRY(op_job) link;
};

struct op_worker;

/** @name is a constant string. */
int op_worker_create(const char *name, struct op_worker **ret);

/** Accepts NULL. Never waits: if a job is stuck in the kernel, the worker and its unfinished jobs
 *  are left to the end of the process, their finish() is not called, and the result is false. */
bool op_worker_destroy(struct op_worker *worker);

void op_worker_submit(struct op_worker *worker, struct op_job *job);

/** Whether @lane has not moved for @patience, or its user has thousands. */
bool op_worker_is_behind(struct op_worker *worker, struct op_lane lane, uint64_t patience);

/** Finish the jobs that have run. Returns how many jobs remain. */
size_t op_worker_collect(struct op_worker *worker);

/** Collect until at most @remaining jobs remain. Returns false if @timeout passes first. */
bool op_worker_wait(struct op_worker *worker, size_t remaining, uint64_t timeout);

/** Collect while *is_pending, which a job's finish() clears. Gives up a second after @submitted_at,
 * and much sooner once a quarter of the owner's time has gone into such waits. */
void op_worker_await(struct op_worker *worker, uint64_t submitted_at, const bool *is_pending);

/** In place of that second. */
void op_worker_set_longest_await(struct op_worker *worker, uint64_t time);

/** Collect until all jobs are done, but for the lanes that are behind by @patience. */
bool op_worker_settle(struct op_worker *worker, uint64_t patience, uint64_t timeout);

/** Start a named thread that takes no signals. */
int op_thread_start(pthread_t *thread, const char *name, void *(*run)(void *), void *argument);
