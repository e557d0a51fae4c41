/* What becomes of one sample: its call chain, the image filter and the accounts. */
#include "daemon/opd_report.h"
#include "tests/unit/raw.h"
#include "tests/unit/rig.h"
#include "tests/unit/subjects.h"

#define USER PERF_CONTEXT_USER
#define KERNEL PERF_CONTEXT_KERNEL

/* Process 10 runs /a with the library /b, and the kernel has the BPF program "k". */
static struct rig *with_program(struct rig *rig)
{
	rig_exec(rig, 10, "/a");
	rig_mmap(rig, 10, LIBRARY, PAGE, 0, "/b");
	rig_kernel_code(rig, PERF_RECORD_KSYMBOL, KERNEL_BASE, "k");
	return rig;
}

static const struct {
	struct words chain;
	const char *stack;
} chains[] = {
	{ WORDS(USER, 0x1010), "/a+10" },
	{ WORDS(USER, 0x2010, 0x1020, 0x1030), "/a+2f;/a+1f;/b+10" },
	/* The call was the last instruction of its mapping. */
	{ WORDS(USER, 0x2010, 0x2000), "/a+fff;/b+10" },
	/* Where user code entered the kernel is no return address. */
	{ WORDS(KERNEL, KERNEL_BASE + 1, KERNEL_BASE + 9, USER, 0x2000, 0x1020),
	  "/a+1f;/b+0;k+8;k+1" },
	{ WORDS(KERNEL, KERNEL_BASE + 1, USER), "k+1" },
	{ WORDS(USER, 0x1010, 0x1020, 0), "/a+1f;/a+10" },
	{ WORDS(KERNEL, KERNEL_BASE, PERF_CONTEXT_GUEST_USER, 0x1020), "k+0" },
	/* What follows a wild frame pointer is not to be believed, even if it is mapped. */
	{ WORDS(USER, 0x1010, 0x1020, 0x7777, 0x1030), "[truncated]+1;/a+1f;/a+10" },
	{ WORDS(USER, 0x1010, KERNEL_BASE + 9), "[truncated]+1;/a+10" },
	{ WORDS(USER, 0x1001, 0x1003, 0x1004, 0x1005, 0x1006, 0x1007),
	  "[truncated]+0;/a+5;/a+4;/a+3;/a+2;/a+1" },
};

START_TEST(call_chain_becomes_a_stack)
{
	OP_AUTO(rig_destroyp) struct rig *rig = with_program(RIG());
	const struct words *chain = &chains[_i].chain;
	char key[128];

	rig_send_sample(rig, (struct op_sample){ .pid = 10,
						 .tid = 10,
						 .ip = chain->at[1],
						 .callchain = { chain->at, chain->count } });
	snprintf(key, sizeof(key), "10 a /a %s", chains[_i].stack);
	rig_expect(rig, key);
	ck_assert_uint_eq(rig_status(rig).stats.of[ODB_CUT_STACKS], chains[_i].stack[0] == '[');
}
END_TEST

/* The scheduler's code is the upper half of "k". */
#define SCHEDULER (KERNEL_BASE + PAGE / 2)

static const struct {
	struct words chain;
	struct words frames;
	uint8_t ending;
	uint8_t state;
	const char *stack;
} reports[] = {
	{ WORDS(USER), WORDS(0x2010, 0x101f), OP_STEP_WAS_OUTERMOST, 0, "/a+1f;/b+10" },
	{ WORDS(KERNEL, KERNEL_BASE + 1, KERNEL_BASE + 9), WORDS(0x2010, 0x101f),
	  OP_STEP_WAS_OUTERMOST, 0, "/a+1f;/b+10;k+8;k+1" },
	{ WORDS(USER), WORDS(0x2010, 0x1020), OPD_BPF_AS_CHAIN, 0, "/a+1f;/b+10" },
	{ WORDS(USER), WORDS(0x2010), OP_STEP_NO_RULE, 0, "[truncated]+5;/b+10" },
	{ WORDS(USER), WORDS(0x2010, 0x7777, 0x101f), OP_STEP_WAS_OUTERMOST, 0,
	  "[truncated]+1;/b+10" },
	/* A stack of just the depth is whole. */
	{ WORDS(USER), WORDS(0x1001, 0x1002, 0x1003, 0x1004, 0x1005), OP_STEP_WAS_OUTERMOST, 0,
	  "/a+5;/a+4;/a+3;/a+2;/a+1" },
	{ WORDS(KERNEL, KERNEL_BASE + 1), WORDS(0x1001, 0x1002, 0x1003, 0x1004, 0x1005),
	  OP_STEP_WAS_OUTERMOST, 0, "[truncated]+0;/a+4;/a+3;/a+2;/a+1;k+1" },
	{ WORDS(KERNEL, KERNEL_BASE + 1, KERNEL_BASE + 5, SCHEDULER + 1, KERNEL_BASE + 9),
	  WORDS(0x1010), OP_STEP_WAS_OUTERMOST, OPD_BPF_BLOCKED, "/a+10;k+8;k+800;[blocked]+0" },
	{ WORDS(KERNEL, KERNEL_BASE + 1, SCHEDULER + 1), WORDS(0x1010), OP_STEP_WAS_OUTERMOST,
	  OPD_BPF_RUNNABLE, "/a+10;k+800;[waiting for a CPU]+0" },
};

START_TEST(report_of_the_bpf_program_becomes_a_stack_of_its_weight)
{
	enum { WEIGHT = 12345, PERIOD = 777 };
	OP_AUTO(rig_destroyp)
	struct rig *rig =
		with_program(RIG(.has_reports = true,
				 .scheduler = { .start = SCHEDULER, .end = SCHEDULER + 16 }));
	OP_AUTO(tally_free) struct tally found = { 0 };
	OP_AUTO(tally_free) struct tally expected = { 0 };
	const struct words *chain = &reports[_i].chain;
	struct {
		struct opd_bpf_report header;
		uint64_t frames[RIG_DEPTH];
	} raw = { .header = { 0, reports[_i].frames.count, reports[_i].ending, reports[_i].state,
			      WEIGHT } };
	char key[128];

	memcpy(raw.frames, reports[_i].frames.at, raw.header.frame_count * sizeof(uint64_t));
	rig_send_sample(rig,
			(struct op_sample){ .pid = 10,
					    .tid = 10,
					    .ip = chain->count > 1 ? chain->at[1] : raw.frames[0],
					    .period = PERIOD,
					    .callchain = { chain->at, chain->count },
					    .raw = { (uint8_t *)&raw + sizeof(raw.header.size),
						     sizeof(raw) - sizeof(raw.header.size) } });
	snprintf(key, sizeof(key), "10 a /a %s", reports[_i].stack);
	tally_add(&expected, key, 1, reports[_i].state == OPD_BPF_RUNNING ? PERIOD : WEIGHT);
	rig_read(rig, &found);
	assert_same_tally(&found, &expected);
}
END_TEST

START_TEST(scheduler_is_found_under_the_names_that_compilers_give)
{
	char text[] = "ffffffff81000010 t __pfx_finish_task_switch.isra.0\n"
		      "ffffffff81000020 t finish_task_switch.isra.0\n"
		      "ffffffff81000030 t finish_task_switched\n"
		      "ffffffff81000040 t finish_task_switch.isra.0.cold\n"
		      "ffffffff81000050 T __cfi___traceiter_sched_exit_tp\n"
		      "ffffffff81000100 T __sched_text_start\n"
		      "ffffffff81000200 T __sched_text_end";
	OP_AUTO(op_fclosep) FILE *file = fmemopen(text, strlen(text), "r");
	struct opd_scheduler found = opd_scheduler_find(file);

	ck_assert_str_eq(found.function, "finish_task_switch.isra.0");
	ck_assert(!found.has_tracepoint);
	ck_assert_uint_eq(found.start, 0xffffffff81000100);
	ck_assert_uint_eq(found.end, 0xffffffff81000200);
}
END_TEST

START_TEST(guest_addresses_are_not_looked_up_in_the_hosts_mappings)
{
	OP_AUTO(rig_destroyp) struct rig *rig = with_program(RIG());

	rig_sample(rig, 10, 10, PROGRAM);
	rig_send_sample(rig, (struct op_sample){ .misc = PERF_RECORD_MISC_GUEST_USER,
						 .pid = 10,
						 .tid = 10,
						 .ip = PROGRAM });
	rig_expect(rig, "10 a /a /a+0", "10 a /a [unknown]+1000");
}
END_TEST

static const struct {
	const char *images;
	unsigned separate;
	const char *kept[4];
} filters[] = {
	{ "/a", 0, { "10 a /a /a+0" } },
	{ "/a", OP_SEPARATE_LIB, { "10 a /a /a+0", "10 a /a /b+0" } },
	{ "/a",
	  OP_SEPARATE_LIB | OP_SEPARATE_KERNEL,
	  { "10 a /a /a+0", "10 a /a /b+0", "10 a /a k+0" } },
	{ "/a", OP_SEPARATE_THREAD, { "10/10 a /a /a+0" } },
	{ "/a", OP_SEPARATE_CPU, { "10@0 a /a /a+0" } },
	{ "/b", 0, { "10 a /a /b+0" } },
	{ "/b,/c", OP_SEPARATE_ALL, { "10/10@0 a /a /b+0" } },
	{ "/c", OP_SEPARATE_ALL, { NULL } },
};

START_TEST(image_filter_keeps_what_is_filed_under_a_listed_image)
{
	OP_AUTO(rig_destroyp)
	struct rig *rig =
		with_program(RIG(.images = filters[_i].images, .separate = filters[_i].separate));

	rig_sample(rig, 10, 10, PROGRAM);
	rig_sample(rig, 10, 10, LIBRARY);
	rig_sample(rig, 10, 10, KERNEL_BASE);
	rig_expect_keys(rig, filters[_i].kept);
	ck_assert_uint_eq(rig_status(rig).stats.of[ODB_RECEIVED], 3);
}
END_TEST

static const struct {
	struct op_record record;
	struct odb_stats stats;
} losses[] = {
	{ { PERF_RECORD_LOST, .lost = 7 }, { { [ODB_RECEIVED] = 7, [ODB_LOST_RING_FULL] = 7 } } },
	{ { PERF_RECORD_LOST_SAMPLES, .lost = 3 },
	  { { [ODB_RECEIVED] = 3, [ODB_LOST_IN_HARDWARE] = 3 } } },
	{ { .type = OP_RECORD_MALFORMED }, { { [ODB_RECEIVED] = 1, [ODB_LOST_MALFORMED] = 1 } } },
	{ { PERF_RECORD_LOST, .counter = OP_NO_COUNTER, .lost = 5 },
	  { { [ODB_SIDE_RECORDS_LOST] = 5 } } },
	{ { .type = PERF_RECORD_THROTTLE }, { { [ODB_THROTTLES] = 1 } } },
	{ { PERF_RECORD_UNTHROTTLE, .throttled_for = 9 }, { { [ODB_THROTTLED_NS] = 9 } } },
};

START_TEST(each_loss_is_stored_under_its_own_name)
{
	OP_AUTO(rig_destroyp) struct rig *rig = RIG();
	OP_AUTO(tally_free) struct tally found = { 0 };

	rig->sink.record(rig->sink.context, &losses[_i].record);
	rig_read(rig, &found);
	ck_assert_mem_eq(&found.stats, &losses[_i].stats, sizeof(found.stats));
}
END_TEST

START_TEST(late_records_are_counted_and_still_used)
{
	OP_AUTO(rig_destroyp) struct rig *rig = with_program(RIG());
	uint64_t earlier = rig->now;

	rig_wait(rig, OP_SECOND);
	rig_send(rig, (struct op_record){ PERF_RECORD_COMM, .pid = 10, .tid = 10, .time = earlier,
					  .comm = "late" });
	rig_send_sample(rig,
			(struct op_sample){ .pid = 10, .tid = 10, .ip = PROGRAM, .time = earlier });
	rig_sample(rig, 10, 10, LIBRARY);
	rig_expect(rig, "10 late /a /a+0", "10 late /a /b+0");
	ck_assert_uint_eq(rig_status(rig).stats.of[ODB_LATE_RECORDS], 2);
}
END_TEST

static const size_t sfile_capacities[] = { 0, 2 };

/* Nothing is warmed up: new sfiles, images, stacks and unknown tasks are all on the path. */
START_TEST(samples_allocate_nothing)
{
	size_t at_start = allocation_count();
	OP_AUTO(rig_destroyp)
	struct rig *rig = with_program(
		RIG(.separate = OP_SEPARATE_ALL, .sfile_capacity = sfile_capacities[_i]));
	size_t before = allocation_count();
	struct rng rng = { 0 };
	enum { SAMPLES = 2000 };

	/* The counter works. Check's own assertions allocate, so there are none until the end. */
	require(before > at_start);
	for (int i = 0; i < SAMPLES; i++) {
		const struct words *chain = &rng_pick(&rng, chains).chain;
		struct op_sample sample = { .ip = chain->at[1],
					    .callchain = { chain->at, chain->count } };

		sample.pid = 10 + rng_below(&rng, 2);
		sample.tid = sample.pid + rng_below(&rng, 20);
		sample.cpu = rng_below(&rng, 8);
		rig_send_sample(rig, sample);
	}
	ck_assert_uint_eq(allocation_count(), before);
	rig_wait(rig, 1);
	ck_assert_uint_eq(rig_status(rig).stats.of[ODB_STORED], SAMPLES);
}
END_TEST

void add_sample_tests(TCase *tests)
{
	add_table_test(tests, call_chain_becomes_a_stack, chains);
	add_table_test(tests, report_of_the_bpf_program_becomes_a_stack_of_its_weight, reports);
	tcase_add_test(tests, scheduler_is_found_under_the_names_that_compilers_give);
	tcase_add_test(tests, guest_addresses_are_not_looked_up_in_the_hosts_mappings);
	add_table_test(tests, image_filter_keeps_what_is_filed_under_a_listed_image, filters);
	add_table_test(tests, each_loss_is_stored_under_its_own_name, losses);
	tcase_add_test(tests, late_records_are_counted_and_still_used);
	add_table_test(tests, samples_allocate_nothing, sfile_capacities);
}
