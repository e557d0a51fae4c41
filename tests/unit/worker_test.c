#include "libop/base/worker.h"

#include <semaphore.h>

#include "libop/base/clock.h"
#include "tests/unit/subjects.h"
#include "tests/unit/support.h"

#define PATIENCE (60 * OP_SECOND)

struct errand {
	struct op_job job;
	/* It hangs until this is posted, unless it is NULL. */
	sem_t *gate;
	/* Counts the errands of its lane that have run. */
	unsigned *turns;
	unsigned turn;
	bool is_finished;
};

static void run_errand(struct op_job *job)
{
	struct errand *errand = (struct errand *)job;

	if (errand->gate)
		sem_wait(errand->gate);
	if (errand->turns)
		errand->turn = (*errand->turns)++;
}

static void finish_errand(struct op_job *job)
{
	((struct errand *)job)->is_finished = true;
}

static void submit(struct op_worker *worker, struct errand *errand, uint32_t user, uint64_t subject)
{
	errand->job = (struct op_job){ run_errand, finish_errand, { user, subject } };
	op_worker_submit(worker, &errand->job);
}

START_TEST(jobs_of_a_lane_run_in_order)
{
	enum { LANES = 7, EACH = 200 };
	struct errand errands[LANES * EACH];
	unsigned turns[LANES] = { 0 };
	struct op_worker *worker;

	require_ok(op_worker_create("test", &worker));
	for (unsigned i = 0; i < OP_COUNT_OF(errands); i++) {
		errands[i] = (struct errand){ .turns = &turns[i % LANES] };
		submit(worker, &errands[i], i % LANES % 2, i % LANES);
	}
	require(op_worker_settle(worker, PATIENCE, PATIENCE));
	for (unsigned i = 0; i < OP_COUNT_OF(errands); i++)
		require(errands[i].is_finished && errands[i].turn == i / LANES);
	require(op_worker_destroy(worker));
}
END_TEST

START_TEST(user_whose_jobs_all_hang_holds_up_nobody_else)
{
	struct errand hung[100];
	struct errand others[2] = { 0 };
	struct op_worker *worker;
	sem_t gate;

	require_ok(sem_init(&gate, 0, 0));
	require_ok(op_worker_create("test", &worker));
	for (size_t i = 0; i < OP_COUNT_OF(hung); i++) {
		hung[i] = (struct errand){ .gate = &gate };
		submit(worker, &hung[i], 1000, i);
	}
	submit(worker, &others[0], 0, 0);
	submit(worker, &others[1], 1001, 0);
	require(op_worker_wait(worker, OP_COUNT_OF(hung), PATIENCE));
	require(others[0].is_finished && others[1].is_finished);

	require(!op_worker_settle(worker, PATIENCE, OP_MILLISECOND));
	require(op_worker_settle(worker, OP_MILLISECOND, PATIENCE));
	require(op_worker_is_behind(worker, hung[0].job.lane, OP_MILLISECOND));
	require(!op_worker_is_behind(worker, hung[0].job.lane, PATIENCE));
	require(!op_worker_is_behind(worker, others[1].job.lane, OP_MILLISECOND));

	for (size_t i = 0; i < OP_COUNT_OF(hung); i++)
		sem_post(&gate);
	require(op_worker_wait(worker, 0, PATIENCE));
	require(op_worker_destroy(worker));
}
END_TEST

void add_worker_tests(TCase *tests)
{
	tcase_add_test(tests, jobs_of_a_lane_run_in_order);
	tcase_add_test(tests, user_whose_jobs_all_hang_holds_up_nobody_else);
}
