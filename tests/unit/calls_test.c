/* Traced calls on their way through the recorder, the store and a roll-up. */
#include "libdb/odb_rollup.h"
#include "libdb/odb_slice.h"
#include "libdb/odb_table.h"
#include "tests/unit/rig.h"
#include "tests/unit/subjects.h"

enum { PID = 7, FUNCTIONS = 300, CALLS = 6000 };

static const struct odb_event event = { .name = "calls", .flags = ODB_EVENT_IS_CALLS, .depth = 9 };

static void send_branch(struct rig *rig, struct op_branch branch)
{
	struct op_branch_sink sink = opd_recorder_branch_sink(rig->recorder);

	branch.pid = branch.tid = branch.pid ? branch.pid : PID;
	branch.taken = 1;
	sink.take(sink.context, &branch);
}

static void enter(struct rig *rig, uint32_t pid, uint64_t offset, uint64_t clock)
{
	send_branch(rig, (struct op_branch){ OP_BRANCH_CALL, pid, .clock = clock,
					     .to = PROGRAM + offset, .return_to = 1 });
}

static void leave(struct rig *rig, uint32_t pid, uint64_t clock)
{
	send_branch(rig, (struct op_branch){ OP_BRANCH_RETURN, pid, .clock = clock, .to = 1 });
}

START_TEST(exec_and_exit_end_calls_under_the_old_names_and_a_child_keeps_the_path)
{
	OP_AUTO(rig_destroyp) struct rig *rig = RIG(.events = &event, .event_count = 1);

	rig_exec(rig, PID, "/a");
	enter(rig, PID, 0x10, 0);
	rig_fork(rig, PID, PID, 8, 8);
	enter(rig, 8, 0x20, 0);
	leave(rig, 8, 1);
	leave(rig, 8, 1);
	leave(rig, 8, 1);
	enter(rig, PID, 0x30, 1);
	send_branch(rig, (struct op_branch){ OP_BRANCH_JUMP, .clock = 2 });
	rig_exec(rig, PID, "/b");
	enter(rig, PID, 0x40, 0);
	send_branch(rig, (struct op_branch){ OP_BRANCH_JUMP, .clock = 1 });
	rig_exit(rig, PID, PID);
	rig_expect(rig, "8 a /a /a+10;/a+20", "7 a /a /a+10;/a+30", "7 a /a /a+10", "7 b /b /b+40");
	ck_assert_uint_eq(rig_status(rig).stats.of[ODB_RETURNS_WITHOUT_CALL], 1);
}
END_TEST

static struct odb_call_cost sum_of(const struct odb_samples *samples)
{
	struct odb_call_cost sum = { 0 };

	OP_FOR_EACH (row, &samples->counters.items[0].calls)
		odb_call_cost_add(&sum, &row->cost);
	return sum;
}

struct reading {
	struct odb_call_cost sum;
	struct odb_rollup rollup;
	size_t slices;
};

static int take_slice(void *context, const struct odb_samples *samples)
{
	struct reading *reading = context;
	struct odb_call_cost sum = sum_of(samples);

	require(sum.calls == samples->counters.items[0].stats.of[ODB_STORED]);
	odb_call_cost_add(&reading->sum, &sum);
	reading->slices++;
	return odb_rollup_add(&reading->rollup, (struct odb_samples *)samples);
}

/* Seeds choose between live tables and slices, and between a roomy roll-up and a tight one. */
START_TEST(calls_survive_full_tables_sealing_and_roll_ups)
{
	OP_AUTO(rig_destroyp)
	struct rig *rig =
		RIG(.events = &event, .event_count = 1, .table_size = 8 * ODB_SMALLEST_TABLE);
	bool is_tight = _i & 2;
	struct reading reading = { .rollup = { OP_MINUTE, is_tight ? 1 : 1 << 30,
					       .outliner = &(struct odb_outliner){ 0 } } };
	struct odb_call_cost made = { 0 };
	struct rng rng = { (uint64_t)_i };
	struct op_error error;

	rig_exec(rig, PID, "/a");
	for (size_t i = 0; i < CALLS; i++) {
		uint64_t length = i ? rng_below(&rng, 100000) : OP_SECOND;

		enter(rig, PID, i ? 1 + rng_below(&rng, FUNCTIONS) : 0, made.total);
		leave(rig, PID, made.total + length);
		odb_call_cost_add(&made,
				  &(struct odb_call_cost){ 1, 0, length, length, 1, length });
	}
	rig_wait(rig, OP_SECOND);
	if (_i & 1)
		require_ok(opd_recorder_seal(rig->recorder, &error));

	OP_AUTO(op_closep) int fd = open(RIG_SESSION, O_RDONLY | O_DIRECTORY);
	struct odb_session session = { fd, RIG_SESSION, no_warnings() };

	require_ok(odb_session_read_some(
		&session, &(struct odb_reader){ NULL, take_slice, &reading, .extent = ODB_WHOLE }));
	require(reading.slices > 1 && !memcmp(&reading.sum, &made, sizeof(made)));

	OP_AUTO(op_buffer_free) struct op_buffer file = { 0 };
	OP_AUTO(odb_samples_free) struct odb_samples rolled = { 0 };

	require_ok(odb_rollup_finish(&reading.rollup, &file, &(struct odb_entry){ 0 }));
	odb_rollup_free(&reading.rollup);
	require_ok(odb_slice_decode(op_cursor_over(file.data, file.size), &rolled, &error));

	struct odb_call_cost kept = sum_of(&rolled);

	require(rolled.counters.items[0].stats.of[ODB_STORED] == CALLS);
	require(is_tight ? kept.calls < CALLS && kept.longest == OP_SECOND
			 : !memcmp(&kept, &made, sizeof(made)));
}
END_TEST

static int by_value(const void *a, const void *b)
{
	return OP_COMPARE(*(const uint64_t *)a, *(const uint64_t *)b);
}

START_TEST(percentiles_are_within_a_sixteenth)
{
	struct rng rng = { (uint64_t)_i };
	odb_calls calls = { 0 };
	uint64_t totals[1000];

	for (size_t i = 0; i < OP_COUNT_OF(totals); i++) {
		totals[i] = rng_next(&rng) >> (14 + 2 * _i + rng_below(&rng, 8));
		require(op_array_push(
			&calls,
			(struct odb_call_row){ .bucket = odb_call_bucket(totals[i]),
					       .cost = { .calls = 1, .total = totals[i] } }));
	}
	odb_calls_compact(&calls);
	qsort(totals, OP_COUNT_OF(totals), sizeof(*totals), by_value);
	for (unsigned percent = 1; percent <= 100; percent++) {
		uint64_t exact = totals[10 * percent - 1];
		uint64_t found = odb_calls_percentile(calls.items, calls.count, percent);

		require((found > exact ? found - exact : exact - found) <= exact / 16);
	}
	op_array_free(&calls);
}
END_TEST

void add_calls_tests(TCase *tests)
{
	tcase_add_test(tests,
		       exec_and_exit_end_calls_under_the_old_names_and_a_child_keeps_the_path);
	add_seeded_test(tests, calls_survive_full_tables_sealing_and_roll_ups, 4);
	add_seeded_test(tests, percentiles_are_within_a_sixteenth, 21);
}
