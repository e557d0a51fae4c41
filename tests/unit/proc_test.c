/* The life of processes and of kernel code, seen in where their samples end up. */
#include "tests/unit/rig.h"
#include "tests/unit/subjects.h"

/* Longer than any grace for the dead, and than a slice. */
#define AGES (60 * OP_SECOND)

/* Process 10 runs /bin/sh with /lib/c. */
static struct rig *with_shell(struct rig *rig)
{
	rig_exec(rig, 10, "/bin/sh");
	rig_mmap(rig, 10, LIBRARY, PAGE, 0x5000, "/lib/c");
	return rig;
}

/* What a scan of /proc sends for a process; without a program, for a kernel thread. */
static void announce(struct rig *rig, uint32_t pid, uint32_t parent, uint64_t start_time,
		     const char *comm, const char *program)
{
	rig_send(rig, (struct op_record){ OP_RECORD_PROCESS, .pid = pid, .tid = pid,
					  .process = { parent, !program, start_time } });
	rig_rename(rig, pid, pid, comm);
	if (program)
		rig_mmap(rig, pid, PROGRAM, PAGE, 0, program);
}

START_TEST(fork_inherits_a_copy_of_the_mappings)
{
	OP_AUTO(rig_destroyp) struct rig *rig = with_shell(RIG());

	rig_fork(rig, 10, 10, 11, 11);
	rig_mmap(rig, 10, LIBRARY, PAGE, 0, "/lib/new");
	rig_sample(rig, 10, 10, LIBRARY + 1);
	rig_sample(rig, 11, 11, LIBRARY + 1);
	rig_expect(rig, "10 sh /bin/sh /lib/new+1", "11 sh /bin/sh /lib/c+5001");
}
END_TEST

START_TEST(exec_clears_the_mappings)
{
	OP_AUTO(rig_destroyp) struct rig *rig = with_shell(RIG());

	rig_sample(rig, 10, 10, LIBRARY);
	rig_exec(rig, 10, "/bin/ls");
	rig_sample(rig, 10, 10, LIBRARY);
	rig_sample(rig, 10, 10, PROGRAM);
	rig_expect(rig, "10 sh /bin/sh /lib/c+5000", "10 ls /bin/ls [unknown]+2000",
		   "10 ls /bin/ls /bin/ls+0");
	ck_assert_uint_eq(rig_status(rig).stats.of[ODB_UNMAPPED_SAMPLES], 1);
}
END_TEST

/* The kernel ends the leader and gives its id to the thread, whose own id never gets an EXIT. */
START_TEST(exec_from_another_thread_takes_over_the_process)
{
	OP_AUTO(rig_destroyp) struct rig *rig = with_shell(RIG());

	rig_fork(rig, 10, 10, 10, 11);
	rig_exit(rig, 10, 10);
	rig_exec(rig, 10, "/bin/ls");
	rig_wait(rig, AGES);
	rig_sample(rig, 10, 10, PROGRAM);
	rig_exit(rig, 10, 10);
	rig_wait(rig, AGES);
	ck_assert_uint_eq(rig_status(rig).processes, 0);
	rig_expect(rig, "10 ls /bin/ls /bin/ls+0");
}
END_TEST

START_TEST(rename_holds_for_one_thread_from_then_on)
{
	OP_AUTO(rig_destroyp) struct rig *rig = with_shell(RIG());

	rig_fork(rig, 10, 10, 10, 11);
	rig_sample(rig, 10, 11, PROGRAM + 1);
	rig_rename(rig, 10, 11, "a-name-that-is-too-long");
	rig_sample(rig, 10, 11, PROGRAM + 2);
	rig_sample(rig, 10, 10, PROGRAM + 3);
	rig_expect(rig, "10 sh /bin/sh /bin/sh+1", "10 a-name-that-is- /bin/sh /bin/sh+2",
		   "10 sh /bin/sh /bin/sh+3");
}
END_TEST

START_TEST(dead_process_takes_late_samples_and_is_then_freed)
{
	OP_AUTO(rig_destroyp) struct rig *rig = RIG();
	size_t images_at_start = rig_status(rig).images;

	with_shell(rig);
	rig_mmap(rig, 10, 0x8000, PAGE, 0, "//anon");
	rig_exit(rig, 10, 10);
	rig_wait(rig, 10 * OP_MILLISECOND);
	rig_sample(rig, 10, 10, PROGRAM);
	rig_sample(rig, 10, 10, 0x8001);
	ck_assert_uint_eq(rig_status(rig).processes, 1);
	rig_wait(rig, 60 * AGES);
	ck_assert_uint_eq(rig_status(rig).processes, 0);
	ck_assert_uint_eq(rig_status(rig).images, images_at_start);
	ck_assert_uint_eq(rig_status(rig).sfiles, 0);
	rig_sample(rig, 10, 10, PROGRAM);
	rig_expect(rig, "10 sh /bin/sh /bin/sh+0", "10 sh /bin/sh anon+1",
		   "10 [unknown] [unknown] [unknown]+1000");
}
END_TEST

START_TEST(fork_storm_does_not_pile_up_the_dead)
{
	OP_AUTO(rig_destroyp) struct rig *rig = with_shell(RIG());
	enum { CHILDREN = 30000 };

	for (uint32_t pid = 100; pid < 100 + CHILDREN; pid++) {
		rig_fork(rig, 10, 10, pid, pid);
		rig_exit(rig, pid, pid);
		if (pid % 500 == 0)
			rig_wait(rig, 50 * OP_MILLISECOND);
		require(rig_status(rig).processes < CHILDREN / 5);
	}
	ck_assert_uint_eq(rig_status(rig).forks, CHILDREN);
}
END_TEST

START_TEST(process_outlives_its_leader)
{
	OP_AUTO(rig_destroyp) struct rig *rig = with_shell(RIG());

	rig_fork(rig, 10, 10, 10, 11);
	rig_exit(rig, 10, 10);
	rig_wait(rig, AGES);
	rig_sample(rig, 10, 11, LIBRARY);
	rig_exit(rig, 10, 11);
	rig_wait(rig, AGES);
	ck_assert_uint_eq(rig_status(rig).processes, 0);
	rig_expect(rig, "10 sh /bin/sh /lib/c+5000");
}
END_TEST

START_TEST(reused_pid_starts_afresh_and_survives_the_old_ones_deletion)
{
	OP_AUTO(rig_destroyp) struct rig *rig = with_shell(RIG());

	rig_exec(rig, 1, "/bin/init");
	rig_sample(rig, 10, 10, LIBRARY);
	rig_exit(rig, 10, 10);
	rig_fork(rig, 1, 1, 10, 10);
	rig_sample(rig, 10, 10, LIBRARY);
	rig_wait(rig, AGES);
	rig_sample(rig, 10, 10, PROGRAM);
	rig_expect(rig, "10 sh /bin/sh /lib/c+5000", "10 init /bin/init [unknown]+2000",
		   "10 init /bin/init /bin/init+0");
}
END_TEST

START_TEST(pid_may_come_back_as_a_thread_of_another_process)
{
	OP_AUTO(rig_destroyp) struct rig *rig = with_shell(RIG());

	rig_exec(rig, 1, "/bin/init");
	rig_exit(rig, 10, 10);
	rig_sample(rig, 10, 10, PROGRAM);
	rig_fork(rig, 1, 1, 1, 10);
	rig_sample(rig, 1, 10, PROGRAM);
	rig_wait(rig, AGES);
	ck_assert_uint_eq(rig_status(rig).processes, 1);
	rig_expect(rig, "10 sh /bin/sh /bin/sh+0", "1 init /bin/init /bin/init+0");
}
END_TEST

START_TEST(kernel_threads_belong_to_the_kernel)
{
	OP_AUTO(rig_destroyp) struct rig *rig = RIG();

	announce(rig, 2, 0, 0, "kthreadd", NULL);
	rig_fork(rig, 2, 2, 30, 30);
	rig_rename(rig, 30, 30, "kswapd0");
	rig_sample(rig, 30, 30, KERNEL_BASE);
	rig_expect(rig, "30 kswapd0 /proc/kallsyms /proc/kallsyms+ffffffff80000000");
}
END_TEST

static const uint32_t kernel_code_records[] = { OP_RECORD_MODULE, PERF_RECORD_KSYMBOL };

START_TEST(kernel_code_owns_its_addresses_only_while_loaded)
{
	OP_AUTO(rig_destroyp) struct rig *rig = with_shell(RIG());
	size_t images_before = rig_status(rig).images;
	uint64_t address = KERNEL_BASE + 0x9000;

	rig_kernel_code(rig, OP_RECORD_KERNEL, KERNEL_BASE, "kernel");
	rig_kernel_code(rig, kernel_code_records[_i], address, "first");
	rig_sample(rig, 10, 10, address + 1);
	rig_kernel_code(rig, kernel_code_records[_i], address, NULL);
	rig_sample(rig, 10, 10, address + 2);
	rig_kernel_code(rig, kernel_code_records[_i], address, "second");
	rig_sample(rig, 10, 10, address + 3);
	rig_sample(rig, 10, 10, address + PAGE);
	rig_expect(rig, "10 sh /bin/sh first+1", "10 sh /bin/sh /proc/kallsyms+9002",
		   "10 sh /bin/sh second+3", "10 sh /bin/sh /proc/kallsyms+a000");
	rig_wait(rig, AGES);
	ck_assert_uint_eq(rig_status(rig).images, images_before + 1);
	ck_assert_uint_eq(rig_status(rig).sfiles, 2);
}
END_TEST

START_TEST(replaced_anonymous_regions_are_dropped)
{
	OP_AUTO(rig_destroyp) struct rig *rig = with_shell(RIG());
	size_t images_before = rig_status(rig).images;

	for (uint64_t pages = 1; pages <= 50; pages++) {
		rig_mmap(rig, 10, 0x8000, pages * PAGE, 0x8000, "//anon");
		rig_sample(rig, 10, 10, 0x8000);
	}
	rig_wait(rig, AGES);
	ck_assert_uint_eq(rig_status(rig).images, images_before + 1);
	ck_assert_uint_eq(rig_status(rig).sfiles, 1);
}
END_TEST

START_TEST(mappings_that_the_scan_confirms_keep_their_names_through_gaps)
{
	OP_AUTO(rig_destroyp) struct rig *rig = RIG();
	struct op_record program = { PERF_RECORD_MMAP2, .pid = 10, .tid = 10,
				     .mmap = { PROGRAM, PAGE, .inode = 1, .path = "/bin/sh" } };
	struct op_record library = { PERF_RECORD_MMAP2, .pid = 10, .tid = 10,
				     .mmap = { LIBRARY, PAGE, .inode = 2, .path = "/lib/a" } };

	rig_exec(rig, 10, "/bin/sh");
	rig_send(rig, program);
	rig_send(rig, library);
	rig_send(rig, (struct op_record){ OP_RECORD_GAP, .gap = { true } });

	/* The scan will find another file where the library was. */
	program.type = library.type = OP_RECORD_STILL_MAPPED;
	library.mmap.inode = 3;
	rig_send(rig, program);
	rig_send(rig, library);
	rig_sample(rig, 10, 10, PROGRAM + 1);
	rig_sample(rig, 10, 10, LIBRARY + 1);
	rig_send(rig, (struct op_record){ .type = OP_RECORD_GAP });
	rig_sample(rig, 10, 10, PROGRAM + 2);
	rig_expect(rig, "10 sh /bin/sh /bin/sh+1", "10 sh /bin/sh [unknown]+2001",
		   "10 sh /bin/sh /bin/sh+2");
}
END_TEST

START_TEST(forking_with_many_mappings_costs_only_those_processes_their_regions)
{
	enum { REGIONS = 50000, CHILDREN = 80, FIRST = 0x100000 };
	OP_AUTO(rig_destroyp) struct rig *rig = with_shell(RIG());

	rig->log.terminal = NULL;
	rig_mmap(rig, 10, FIRST, PAGE, 0, "//anon");
	rig_exec(rig, 20, "/bin/hog");
	for (uint64_t i = 0; i < REGIONS; i++)
		rig_mmap(rig, 20, FIRST + i * PAGE, PAGE, 0, "//anon");
	for (uint32_t child = 100; child < 100 + CHILDREN; child++) {
		rig_fork(rig, 20, 20, child, child);
		rig_mmap(rig, child, LIBRARY, PAGE, child * PAGE, "/own");
	}
	rig_sample(rig, 10, 10, FIRST + 1);
	for (uint32_t child = 100; child < 100 + CHILDREN; child++)
		rig_sample(rig, child, child, PROGRAM + 1);
	ck_assert_uint_eq(rig_status(rig).stats.of[ODB_UNMAPPED_SAMPLES], 0);
	for (uint32_t child = 100; child < 100 + CHILDREN; child++)
		rig_sample(rig, child, child, FIRST + 1);
	ck_assert_uint_gt(rig_status(rig).stats.of[ODB_UNMAPPED_SAMPLES], CHILDREN / 4);
}
END_TEST

START_TEST(nothing_is_named_between_a_gap_and_the_next_scan)
{
	OP_AUTO(rig_destroyp) struct rig *rig = with_shell(RIG());

	rig_fork(rig, 10, 10, 11, 11);
	rig_kernel_code(rig, PERF_RECORD_KSYMBOL, KERNEL_BASE, "bpf_prog");
	rig_sample(rig, 10, 10, PROGRAM + 1);
	rig_send(rig, (struct op_record){ .type = OP_RECORD_GAP });
	rig_sample(rig, 10, 10, PROGRAM + 2);
	rig_sample(rig, 10, 10, KERNEL_BASE);

	/* Unseen, 10 ran another program and 11 left. */
	uint64_t started = rig->now;

	announce(rig, 10, 1, RIG_START, "ls", "/bin/ls");
	rig_send(rig, (struct op_record){ OP_RECORD_SCAN_DONE, .scan = { started } });
	rig_wait(rig, AGES);
	ck_assert_uint_eq(rig_status(rig).processes, 1);
	rig_sample(rig, 10, 10, PROGRAM + 3);
	rig_expect(rig, "10 sh /bin/sh /bin/sh+1", "10 sh /bin/sh [unknown]+1002",
		   "10 sh /bin/sh /proc/kallsyms+ffffffff80000000", "10 ls /bin/ls /bin/ls+3");
}
END_TEST

START_TEST(scan_tells_a_known_process_from_a_new_one_with_its_pid)
{
	OP_AUTO(rig_destroyp) struct rig *rig = RIG();
	OP_AUTO(tally_free) struct tally found = { .shows_start_times = true };
	/* /proc rounds start times to ticks, so the second is the first again. */
	static const uint64_t starts[] = { 1000, 1000 + OP_MILLISECOND, OP_SECOND };

	for (size_t i = 0; i < OP_COUNT_OF(starts); i++) {
		announce(rig, 10, 1, starts[i], "a", "/a");
		rig_sample(rig, 10, 10, PROGRAM);
	}
	rig_read(rig, &found);
	ck_assert_uint_eq(tally_of(&found, "10~1000 a /a /a+0"), 2);
	ck_assert_uint_eq(tally_of(&found, "10~1000000000 a /a /a+0"), 1);
}
END_TEST

START_TEST(following_keeps_a_command_from_its_exec_on_with_its_descendants)
{
	OP_AUTO(rig_destroyp) struct rig *rig = RIG(.follow_pid = 10);

	rig_sample(rig, 10, 10, PROGRAM);
	with_shell(rig);
	rig_exec(rig, 20, "/bin/stranger");
	rig_fork(rig, 10, 10, 11, 11);
	rig_fork(rig, 11, 11, 12, 12);
	rig_sample(rig, 12, 12, PROGRAM);
	rig_sample(rig, 20, 20, PROGRAM);
	rig_exit(rig, 12, 12);
	rig_fork(rig, 20, 20, 12, 12);
	rig_sample(rig, 12, 12, PROGRAM);
	rig_expect(rig, "12 sh /bin/sh /bin/sh+0");
	ck_assert_uint_eq(rig_status(rig).stats.of[ODB_FILTERED], 3);
}
END_TEST

START_TEST(following_adopts_only_children_born_since_it_began)
{
	OP_AUTO(rig_destroyp) struct rig *rig = RIG(.follow_pid = 10);

	announce(rig, 10, 1, 0, "sh", "/bin/sh");
	announce(rig, 11, 10, RIG_START - AGES, "old", "/bin/old");
	announce(rig, 12, 10, RIG_START, "new", "/bin/new");
	announce(rig, 13, 1, RIG_START, "other", "/bin/other");
	for (uint32_t pid = 10; pid <= 13; pid++)
		rig_sample(rig, pid, pid, PROGRAM);
	rig_expect(rig, "10 sh /bin/sh /bin/sh+0", "12 new /bin/new /bin/new+0");
}
END_TEST

void add_proc_tests(TCase *tests)
{
	tcase_add_test(tests, fork_inherits_a_copy_of_the_mappings);
	tcase_add_test(tests, exec_clears_the_mappings);
	tcase_add_test(tests, exec_from_another_thread_takes_over_the_process);
	tcase_add_test(tests, rename_holds_for_one_thread_from_then_on);
	tcase_add_test(tests, dead_process_takes_late_samples_and_is_then_freed);
	tcase_add_test(tests, fork_storm_does_not_pile_up_the_dead);
	tcase_add_test(tests, process_outlives_its_leader);
	tcase_add_test(tests, reused_pid_starts_afresh_and_survives_the_old_ones_deletion);
	tcase_add_test(tests, pid_may_come_back_as_a_thread_of_another_process);
	tcase_add_test(tests, kernel_threads_belong_to_the_kernel);
	add_table_test(tests, kernel_code_owns_its_addresses_only_while_loaded,
		       kernel_code_records);
	tcase_add_test(tests, replaced_anonymous_regions_are_dropped);
	tcase_add_test(tests, mappings_that_the_scan_confirms_keep_their_names_through_gaps);
	tcase_add_test(tests, forking_with_many_mappings_costs_only_those_processes_their_regions);
	tcase_add_test(tests, nothing_is_named_between_a_gap_and_the_next_scan);
	tcase_add_test(tests, scan_tells_a_known_process_from_a_new_one_with_its_pid);
	tcase_add_test(tests, following_keeps_a_command_from_its_exec_on_with_its_descendants);
	tcase_add_test(tests, following_adopts_only_children_born_since_it_began);
}
