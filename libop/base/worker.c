#include "libop/base/worker.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/param.h>

#include "libop/base/clock.h"

#define LONGEST_AWAIT OP_SECOND
#define SHORTEST_AWAIT (2 * OP_MILLISECOND)

enum {
	/* Each await counts this many times its length against the next ones. */
	AWAIT_PENALTY = 4,
	MOST_THREADS = 32,
	MOST_THREADS_PER_USER = 3,
	MOST_JOBS_PER_USER = 4096,
};

TAILQ_HEAD(job_queue, op_job);

struct op_worker {
	const char *name;
	/* The owner's: jobs that are not finished yet, and until when its awaits count. */
	size_t remaining;
	uint64_t awaited_until;
	uint64_t longest_await;

	pthread_mutex_t lock;
	pthread_cond_t has_work;
	pthread_cond_t has_result;
	/* The first job of each lane. */
	struct job_queue lanes;
	struct job_queue done;
	pthread_t threads[MOST_THREADS];
	size_t thread_count;
	size_t running_count;
	bool stopping;
};

static bool is_same_lane(struct op_lane a, struct op_lane b)
{
	return a.user == b.user && a.subject == b.subject;
}

static bool may_start(const struct op_worker *worker, const struct op_job *job)
{
	const struct op_job *other;
	size_t running = 0;

	if (job->is_running || !job->lane.user)
		return !job->is_running;
	TAILQ_FOREACH (other, &worker->lanes, link)
		if (other->is_running && other->lane.user == job->lane.user &&
		    ++running == MOST_THREADS_PER_USER)
			return false;
	return true;
}

static struct op_job *next_job(const struct op_worker *worker)
{
	struct op_job *job;

	TAILQ_FOREACH (job, &worker->lanes, link)
		if (may_start(worker, job))
			break;
	return job;
}

static void *work(void *argument);

static int add_thread(struct op_worker *worker)
{
	int err =
		op_thread_start(&worker->threads[worker->thread_count], worker->name, work, worker);

	worker->thread_count += !err;
	return err;
}

/* If no thread can be had, the job waits for one of those that there are. */
static void call_for_help(struct op_worker *worker)
{
	if (worker->running_count < worker->thread_count)
		pthread_cond_signal(&worker->has_work);
	else if (worker->thread_count < MOST_THREADS)
		add_thread(worker);
}

static void retire(struct op_worker *worker, struct op_job *job)
{
	struct op_job *next = job->next_in_lane;

	TAILQ_REMOVE(&worker->lanes, job, link);
	if (next) {
		next->first_since = op_now();
		next->last_in_lane = job->last_in_lane;
		next->lane_length = job->lane_length - 1;
		TAILQ_INSERT_TAIL(&worker->lanes, next, link);
	}
	TAILQ_INSERT_TAIL(&worker->done, job, link);
	pthread_cond_signal(&worker->has_result);
}

static void *work(void *argument)
{
	struct op_worker *worker = argument;

	pthread_mutex_lock(&worker->lock);
	while (!worker->stopping) {
		struct op_job *job = next_job(worker);

		if (!job) {
			pthread_cond_wait(&worker->has_work, &worker->lock);
			continue;
		}
		job->is_running = true;
		worker->running_count++;
		if (next_job(worker))
			call_for_help(worker);
		pthread_mutex_unlock(&worker->lock);
		job->run(job);
		pthread_mutex_lock(&worker->lock);
		worker->running_count--;
		retire(worker, job);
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
	worker->name = name;
	worker->longest_await = LONGEST_AWAIT;
	pthread_mutex_init(&worker->lock, NULL);
	pthread_cond_init(&worker->has_work, NULL);
	pthread_cond_init(&worker->has_result, NULL);
	TAILQ_INIT(&worker->lanes);
	TAILQ_INIT(&worker->done);

	int err = add_thread(worker);

	if (err) {
		free(worker);
		return err;
	}
	*ret = worker;
	return 0;
}

bool op_worker_destroy(struct op_worker *worker)
{
	if (!worker)
		return true;

	bool is_idle = !op_worker_collect(worker);

	pthread_mutex_lock(&worker->lock);
	worker->stopping = true;
	pthread_cond_broadcast(&worker->has_work);
	pthread_mutex_unlock(&worker->lock);
	for (size_t i = 0; i < worker->thread_count; i++) {
		if (is_idle)
			pthread_join(worker->threads[i], NULL);
		else
			pthread_detach(worker->threads[i]);
	}
	if (is_idle)
		free(worker);
	return is_idle;
}

void op_worker_submit(struct op_worker *worker, struct op_job *job)
{
	struct op_job *first;

	*job = (struct op_job){ job->run,
				job->finish,
				job->lane,
				.submitted_at = op_now(),
				.last_in_lane = job,
				.lane_length = 1 };
	worker->remaining++;
	pthread_mutex_lock(&worker->lock);
	TAILQ_FOREACH (first, &worker->lanes, link)
		if (is_same_lane(first->lane, job->lane))
			break;
	if (first) {
		first->last_in_lane->next_in_lane = job;
		first->last_in_lane = job;
		first->lane_length++;
	} else {
		job->first_since = job->submitted_at;
		TAILQ_INSERT_TAIL(&worker->lanes, job, link);
		if (may_start(worker, job))
			call_for_help(worker);
	}
	pthread_mutex_unlock(&worker->lock);
}

bool op_worker_is_behind(struct op_worker *worker, struct op_lane lane, uint64_t patience)
{
	const struct op_job *first;
	bool is_late = false;
	size_t jobs = 0;

	pthread_mutex_lock(&worker->lock);
	TAILQ_FOREACH (first, &worker->lanes, link) {
		jobs += first->lane.user == lane.user ? first->lane_length : 0;
		is_late |=
			is_same_lane(first->lane, lane) && op_now() - first->first_since > patience;
	}
	pthread_mutex_unlock(&worker->lock);
	return is_late || jobs >= MOST_JOBS_PER_USER;
}

size_t op_worker_collect(struct op_worker *worker)
{
	while (worker->remaining) {
		pthread_mutex_lock(&worker->lock);

		struct op_job *job = TAILQ_FIRST(&worker->done);

		if (job)
			TAILQ_REMOVE(&worker->done, job, link);
		pthread_mutex_unlock(&worker->lock);
		if (!job)
			break;
		worker->remaining--;
		job->finish(job);
	}
	return worker->remaining;
}

static void await_result(struct op_worker *worker, uint64_t deadline)
{
	struct timespec until = op_to_timespec(deadline);

	pthread_mutex_lock(&worker->lock);
	if (TAILQ_EMPTY(&worker->done))
		pthread_cond_clockwait(&worker->has_result, &worker->lock, CLOCK_MONOTONIC, &until);
	pthread_mutex_unlock(&worker->lock);
}

bool op_worker_wait(struct op_worker *worker, size_t remaining, uint64_t timeout)
{
	uint64_t deadline = op_now() + timeout;

	while (op_worker_collect(worker) > remaining) {
		if (op_now() >= deadline)
			return false;
		await_result(worker, deadline);
	}
	return true;
}

void op_worker_set_longest_await(struct op_worker *worker, uint64_t time)
{
	worker->longest_await = time;
}

void op_worker_await(struct op_worker *worker, uint64_t submitted_at, const bool *is_pending)
{
	uint64_t start = op_now();
	uint64_t debt = (MAX(worker->awaited_until, start) - start) / AWAIT_PENALTY;
	uint64_t allowed =
		MAX(worker->longest_await - MIN(debt, worker->longest_await), SHORTEST_AWAIT);
	uint64_t deadline = MIN(start + allowed, submitted_at + worker->longest_await);

	while (op_worker_collect(worker) && *is_pending && op_now() < deadline)
		await_result(worker, deadline);
	worker->awaited_until =
		MAX(worker->awaited_until, start) + (op_now() - start) * AWAIT_PENALTY;
}

/* When the last lane will be behind, unless it moves. */
static uint64_t end_of_hope(struct op_worker *worker, uint64_t patience)
{
	const struct op_job *first;

	pthread_mutex_lock(&worker->lock);

	uint64_t end = TAILQ_EMPTY(&worker->done) ? 0 : UINT64_MAX;

	TAILQ_FOREACH (first, &worker->lanes, link)
		end = MAX(end, first->first_since + patience);
	pthread_mutex_unlock(&worker->lock);
	return end;
}

bool op_worker_settle(struct op_worker *worker, uint64_t patience, uint64_t timeout)
{
	uint64_t deadline = op_now() + timeout;

	for (uint64_t end;
	     op_worker_collect(worker) && (end = end_of_hope(worker, patience)) > op_now();) {
		if (op_now() >= deadline)
			return false;
		await_result(worker, MIN(end, deadline));
	}
	return true;
}
