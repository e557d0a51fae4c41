/* A thread that runs slow jobs in order for one owner. All calls come from the owner's thread. */
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/queue.h>

/** The first member of the owner's own job type. */
struct op_job {
	/* Called on the worker's thread. It touches only what the job owns. */
	void (*run)(struct op_job *job);
	/* Called on the owner's thread afterwards, to take the result and free the job. */
	void (*finish)(struct op_job *job);
	STAILQ_ENTRY(op_job) link;
};

struct op_worker;

int op_worker_create(const char *name, struct op_worker **ret);

/** Accepts NULL. Never waits: if a job is stuck in the kernel, the worker and its unfinished jobs
 *  are left to the end of the process, and their finish() is not called. */
void op_worker_destroy(struct op_worker *worker);

void op_worker_submit(struct op_worker *worker, struct op_job *job);

/** Finish the jobs that have run. Returns how many jobs remain. */
size_t op_worker_collect(struct op_worker *worker);

/** Collect until at most @remaining jobs remain. Returns false if @timeout passes first. */
bool op_worker_wait(struct op_worker *worker, size_t remaining, uint64_t timeout);

/** Start a named thread that takes no signals. */
int op_thread_start(pthread_t *thread, const char *name, void *(*run)(void *), void *argument);
