#include "daemon/opd_governor.h"

#include "libop/base/clock.h"
#include "tests/unit/subjects.h"
#include "tests/unit/support.h"

enum { CPUS = 4 };

/* A recorder whose cost is known. */
struct model {
	struct opd_governor governor;
	struct opd_effort effort;
	uint64_t frequency;
	uint64_t sample_cost;
	unsigned changes;
};

static struct model model_of(double limit, uint32_t frequency, uint64_t sample_cost)
{
	struct model model = {
		.governor = { .limit = limit, .most_slowdown = frequency, .slowdown = 1 },
		.frequency = frequency,
		.sample_cost = sample_cost
	};

	opd_governor_start(&model.governor, model.effort);
	return model;
}

/* @other is the share of the machine that goes into the workers' jobs. Returns the
 * whole share in the last second. */
static double run(struct model *model, unsigned seconds, unsigned busy_cpus, double other)
{
	uint64_t cost = 0;

	while (seconds--) {
		uint64_t samples = busy_cpus * model->frequency / model->governor.slowdown;

		cost = samples * model->sample_cost + (uint64_t)(other * CPUS * OP_SECOND);
		model->effort.time += OP_SECOND;
		model->effort.samples += samples;
		model->effort.cpu_time += cost;
		model->effort.path_time += samples * model->sample_cost;
		require(opd_governor_is_due(&model->governor, model->effort.time));
		model->changes += opd_governor_judge(&model->governor, model->effort, CPUS);
	}
	return (double)cost / (CPUS * OP_SECOND);
}

START_TEST(steady_load_settles_just_within_the_limit)
{
	for (uint64_t sample_cost = 1100; sample_cost < 20000; sample_cost += 700) {
		struct model model = model_of(0.01, 10000, sample_cost);

		run(&model, 30, CPUS, 0);
		require(model.changes == 1);

		double load = run(&model, 7200, CPUS, 0);

		require(load <= 0.01 && load > 0.003 && model.changes == 1);
	}
}
END_TEST

START_TEST(rate_that_is_far_too_high_falls_within_seconds_and_returns_with_room)
{
	struct model model = model_of(0.001, 10000, 2000);

	run(&model, 3, CPUS, 0);
	run(&model, 20, 0, 0);
	require(model.governor.slowdown == 32);
	run(&model, 20, 0, 0);
	require(model.governor.slowdown == 1 && model.changes == 2);
}
END_TEST

START_TEST(bursts_of_other_work_cost_no_samples)
{
	struct model model = model_of(0.01, 1000, 2000);

	for (int i = 0; i < 100; i++) {
		run(&model, 9, CPUS, 0.25);
		run(&model, 28, CPUS, 0);
	}
	require(!model.changes);
}
END_TEST

START_TEST(defaults_are_never_slowed)
{
	struct model model = model_of(0.05, 97, 20000);

	run(&model, 3600, CPUS, 0.5);
	require(!model.changes);
}
END_TEST

START_TEST(rate_stays_above_one_hertz)
{
	struct model model = model_of(0.000001, 97, 20000);

	run(&model, 3600, CPUS, 0.001);
	require(model.governor.slowdown == 64);
}
END_TEST

START_TEST(load_that_comes_and_goes_does_not_make_it_flap)
{
	for (unsigned phase = 20; phase < 1800; phase *= 2) {
		struct model model = model_of(0.001, 10000, 2000);

		while (model.effort.time < OP_DAY) {
			require(run(&model, phase, CPUS, 0) <= 0.001);
			run(&model, phase, 0, 0);
		}
		require(model.changes < 10);
	}
}
END_TEST

void add_governor_tests(TCase *tests)
{
	tcase_add_test(tests, steady_load_settles_just_within_the_limit);
	tcase_add_test(tests, rate_that_is_far_too_high_falls_within_seconds_and_returns_with_room);
	tcase_add_test(tests, bursts_of_other_work_cost_no_samples);
	tcase_add_test(tests, defaults_are_never_slowed);
	tcase_add_test(tests, rate_stays_above_one_hertz);
	tcase_add_test(tests, load_that_comes_and_goes_does_not_make_it_flap);
}
