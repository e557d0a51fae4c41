#include "libop/base/worker.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>

#include "libop/base/clock.h"

STAILQ_HEAD(job_queue, op_job);

struct op_worker {
	pthread_t thread;
	pthread_mutex_t lock;
	pthread_cond_t changed;
	struct job_queue waiting;
	struct job_queue done;
	bool stopping;
	/* Submitted and not yet finished; only the owner uses this. */
	size_t remaining;
};

static void *work(void *argument)
{
	struct op_worker *worker = argument;

	pthread_mutex_lock(&worker->lock);
	while (!worker->stopping) {
		struct op_job *job = STAILQ_FIRST(&worker->waiting);

		if (!job) {
			pthread_cond_wait(&worker->changed, &worker->lock);
			continue;
		}
		STAILQ_REMOVE_HEAD(&worker->waiting, link);
		pthread_mutex_unlock(&worker->lock);
		job->run(job);
		pthread_mutex_lock(&worker->lock);
		STAILQ_INSERT_TAIL(&worker->done, job, link);
		pthread_cond_broadcast(&worker->changed);
	}
	pthread_mutex_unlock(&worker->lock);
	return NULL;
}

int op_thread_start(pthread_t *thread, const char *name, void *(*run)(void *), void *argument)
{
	sigset_t all;
	sigset_t before;

	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);

	int err = -pthread_create(thread, NULL, run, argument);

	pthread_sigmask(SIG_SETMASK, &before, NULL);
	if (!err)
		pthread_setname_np(*thread, name);
	return err;
}

int op_worker_create(const char *name, struct op_worker **ret)
{
	struct op_worker *worker = calloc(1, sizeof(*worker));

	if (!worker)
		return -ENOMEM;
	pthread_mutex_init(&worker->lock, NULL);
	pthread_cond_init(&worker->changed, NULL);
	STAILQ_INIT(&worker->waiting);
	STAILQ_INIT(&worker->done);

	int err = op_thread_start(&worker->thread, name, work, worker);

	if (err) {
		free(worker);
		return err;
	}
	*ret = worker;
	return 0;
}

void op_worker_destroy(struct op_worker *worker)
{
	if (!worker)
		return;

	bool busy = op_worker_collect(worker);

	pthread_mutex_lock(&worker->lock);
	worker->stopping = true;
	pthread_cond_broadcast(&worker->changed);
	pthread_mutex_unlock(&worker->lock);
	if (busy) {
		pthread_detach(worker->thread);
		return;
	}
	pthread_join(worker->thread, NULL);
	free(worker);
}

void op_worker_submit(struct op_worker *worker, struct op_job *job)
{
	worker->remaining++;
	pthread_mutex_lock(&worker->lock);
	STAILQ_INSERT_TAIL(&worker->waiting, job, link);
	pthread_mutex_unlock(&worker->lock);
	pthread_cond_broadcast(&worker->changed);
}

size_t op_worker_collect(struct op_worker *worker)
{
	while (worker->remaining) {
		pthread_mutex_lock(&worker->lock);

		struct op_job *job = STAILQ_FIRST(&worker->done);

		if (job)
			STAILQ_REMOVE_HEAD(&worker->done, link);
		pthread_mutex_unlock(&worker->lock);
		if (!job)
			break;
		worker->remaining--;
		job->finish(job);
	}
	return worker->remaining;
}

bool op_worker_wait(struct op_worker *worker, size_t remaining, uint64_t timeout)
{
	struct timespec deadline = op_to_timespec(op_now() + timeout);
	int timed_out = 0;

	while (op_worker_collect(worker) > remaining) {
		if (timed_out)
			return false;
		pthread_mutex_lock(&worker->lock);
		if (STAILQ_EMPTY(&worker->done))
			timed_out = pthread_cond_clockwait(&worker->changed, &worker->lock,
							   CLOCK_MONOTONIC, &deadline);
		pthread_mutex_unlock(&worker->lock);
	}
	return true;
}
