/* What a recorder does with more distinct stacks than its memory holds. */
#include "daemon/opd_budget.h"
#include "tests/unit/rig.h"
#include "tests/unit/subjects.h"

enum { TABLE = 64 << 10, SAMPLES = 20000, WEIGHT = 3 };

static void sample_at(struct rig *rig, uint64_t leaf, uint64_t caller)
{
	uint64_t chain[] = { PERF_CONTEXT_USER, LIBRARY + leaf, PROGRAM + caller + 1 };

	rig_send_sample(rig, (struct op_sample){ .pid = 10,
						 .tid = 10,
						 .ip = chain[1],
						 .period = WEIGHT,
						 .callchain = { chain, OP_COUNT_OF(chain) } });
}

/* Every other sample has the same stack, and the rest hardly ever. */
static void flood(struct rig *rig, uint64_t interval, struct tally *found)
{
	struct rng rng = { 0 };

	rig_exec(rig, 10, "/a");
	rig_mmap(rig, 10, LIBRARY, PAGE, 0, "/b");
	for (int i = 0; i < SAMPLES / 2; i++) {
		uint64_t leaf = 1 + rng_below(&rng, PAGE - 1);

		sample_at(rig, 0, 0);
		sample_at(rig, leaf, rng_below(&rng, PAGE));
		rig->now += interval;
	}
	rig_read(rig, found);
	ck_assert_uint_eq(found->stats.of[ODB_STORED], SAMPLES);
	ck_assert_uint_eq(tally_of(found, "10 a /a /a+0;/b+0"), SAMPLES / 2);
}

START_TEST(rare_stacks_fold_and_totals_stay)
{
	OP_AUTO(rig_destroyp) struct rig *rig = RIG(.max_memory = 16 << 20, .table_size = TABLE);
	OP_AUTO(tally_free) struct tally found = { 0 };
	uint64_t with_leaf = 0;

	flood(rig, 0, &found);
	OP_FOR_EACH (line, &found.lines) {
		require(line->weight == WEIGHT * line->samples);
		with_leaf += strstr(line->key, " /b+*;/b+") ? line->samples : 0;
	}

	uint64_t without_leaf = tally_of(&found, "10 a /a /b+*");

	require(with_leaf > 100 && without_leaf > 100);
	ck_assert_uint_eq(found.stats.of[ODB_FOLDED_SAMPLES], with_leaf + without_leaf);
	ck_assert_uint_eq(found.slices, 1);
}
END_TEST

static const struct {
	uint64_t max_memory;
	uint64_t interval;
} roomy[] = { { 0, 0 }, { 16 << 20, 2 * OP_MILLISECOND } };

START_TEST(nothing_folds_where_shorter_slices_will_do)
{
	OP_AUTO(rig_destroyp)
	struct rig *rig = RIG(.max_memory = roomy[_i].max_memory, .table_size = TABLE);
	OP_AUTO(tally_free) struct tally found = { 0 };

	flood(rig, roomy[_i].interval, &found);
	ck_assert_uint_eq(found.stats.of[ODB_FOLDED_SAMPLES], 0);
	ck_assert_uint_gt(found.slices, 5);
}
END_TEST

START_TEST(more_processes_than_the_reserve_holds_end_the_slice)
{
	OP_AUTO(rig_destroyp) struct rig *rig = RIG(.max_memory = 16 << 20, .table_size = TABLE);
	OP_AUTO(tally_free) struct tally found = { 0 };

	for (uint32_t pid = 1; pid <= 2000; pid++)
		rig_sample(rig, pid, pid, PROGRAM);
	rig_read(rig, &found);
	ck_assert_uint_eq(found.stats.of[ODB_STORED], 2000);
}
END_TEST

enum { PROCESSES = 3000, LIBRARIES = 100, PROBED = LIBRARY + (LIBRARIES - 1) * PAGE };

/* Returns how many of the processes have lost their mappings. Together those are 12 MB. */
static uint64_t crowd(struct rig *rig, uint64_t stride)
{
	for (uint32_t pid = 1; pid <= PROCESSES; pid++) {
		rig_exec(rig, pid, "/a");
		for (uint64_t i = 0; i < LIBRARIES; i++)
			rig_mmap(rig, pid, LIBRARY + i * PAGE, PAGE, pid * stride, "/b");
	}
	for (uint32_t pid = 1; pid <= PROCESSES; pid++)
		rig_sample(rig, pid, pid, PROBED);
	return rig_status(rig).stats.of[ODB_UNMAPPED_SAMPLES];
}

START_TEST(equal_address_spaces_count_once)
{
	OP_AUTO(rig_destroyp) struct rig *rig = RIG(.max_memory = 16 << 20);

	ck_assert_uint_eq(crowd(rig, 0), 0);
}
END_TEST

START_TEST(different_ones_are_kept_within_the_limit)
{
	OP_AUTO(rig_destroyp) struct rig *rig = RIG(.max_memory = 16 << 20);

	rig->log.terminal = NULL;

	uint64_t kept = PROCESSES - crowd(rig, PAGE);
	uint64_t room = opd_budget_of(16 << 20, 1).mappings / (LIBRARIES * sizeof(uint64_t[4]));

	require(kept > room / 4 && kept < room * 5 / 4);
}
END_TEST

START_TEST(counters_share_the_room_for_tables)
{
	for (uint64_t limit = 16 << 20; limit < 1 << 30; limit += limit / 3) {
		for (size_t counters = 1; counters <= ODB_MAX_COUNTERS; counters++) {
			size_t table = opd_budget_of(limit, counters).table;

			require(table >= TABLE && !(table & (table - 1)));
			require(table * counters < limit / 10);
		}
	}
}
END_TEST

void add_folding_tests(TCase *tests)
{
	tcase_add_test(tests, rare_stacks_fold_and_totals_stay);
	add_table_test(tests, nothing_folds_where_shorter_slices_will_do, roomy);
	tcase_add_test(tests, more_processes_than_the_reserve_holds_end_the_slice);
	tcase_add_test(tests, equal_address_spaces_count_once);
	tcase_add_test(tests, different_ones_are_kept_within_the_limit);
	tcase_add_test(tests, counters_share_the_room_for_tables);
}
