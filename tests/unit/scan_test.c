/* The scans of /proc, run on a directory made up for each test. */
#include <sys/stat.h>

#include "daemon/opd_kernel.h"
#include "daemon/opd_scan.h"
#include "libop/base/clock.h"
#include "tests/unit/subjects.h"
#include "tests/unit/support.h"

/* The kernel's PF_ flags. */
enum { EXITING = 0x4, WORKER = 0x20, KERNEL_THREAD = 0x200000 };

static void add_task(uint32_t pid, uint32_t tid, const char *comm, unsigned flags, const char *maps)
{
	char path[64];
	char stat[256];

	snprintf(stat, sizeof(stat), "%u (%s) S 7 1 1 0 -1 %u 0 0 0 0 0 0 0 0 20 0 1 0 500 0 0\n",
		 tid, comm, flags);
	snprintf(path, sizeof(path), "%u/task/%u/stat", pid, tid);
	write_text(path, stat);
	snprintf(path, sizeof(path), "%u/task/%u/maps", pid, tid);
	write_text(path, maps);
}

static void describe(void *out, const struct op_record *record)
{
	const struct op_mmap *mmap = &record->mmap;

	if (record->type == OP_RECORD_PROCESS)
		op_buffer_printf(out, "%s %u of %u|",
				 record->process.is_kernel_thread ? "kthread" : "process",
				 record->pid, record->process.parent);
	else if (record->type == PERF_RECORD_COMM)
		op_buffer_printf(out, "%u/%u %s|", record->pid, record->tid, record->comm);
	else if (record->type == PERF_RECORD_MMAP2)
		op_buffer_printf(out,
				 "%" PRIx64 "+%" PRIx64 " at %" PRIx64 " %u:%u %" PRIu64 " %s|",
				 mmap->start, mmap->size, mmap->offset, mmap->major, mmap->minor,
				 mmap->inode, mmap->path);
	else if (record->type == OP_RECORD_SCAN_DONE)
		op_buffer_printf(out, "done|");
	else
		op_buffer_printf(
			out, "%c%s %" PRIx64 "+%x|",
			record->ksymbol.flags & PERF_RECORD_KSYMBOL_FLAGS_UNREGISTER ? '-' : '+',
			record->ksymbol.name, record->ksymbol.address, record->ksymbol.size);
}

static void assert_findings(struct opd_findings *findings, const char *expected)
{
	OP_AUTO(op_buffer_free) struct op_buffer found = { 0 };

	while (opd_findings_next_time(findings) != UINT64_MAX)
		opd_findings_deliver_next(findings, &(struct op_sink){ NULL, describe, &found });
	opd_findings_free(findings);
	ck_assert_str_eq(op_buffer_text(&found), expected);
}

static void assert_scan(uint32_t pid, const char *expected)
{
	struct opd_findings findings = { 0 };

	require_ok(opd_scan_processes(&findings, AT_FDCWD, pid));
	assert_findings(&findings, expected);
}

START_TEST(code_mappings_are_announced_with_the_program_first)
{
	add_task(10, 10, "sh", 0,
		 "1000-3000 r-xp 00005000 08:01 11      /lib/two  words (deleted)\n"
		 "3000-4000 rw-p 00000000 08:01 12      /bin/s\\012h\n"
		 "4000-5000 r-xp 00001000 103:1f 12     /bin/s\\012h\n"
		 "7000-8000 rwxp 00000000 00:00 0 \n"
		 "ffffffffff600000-ffffffffff601000 --xp 00000000 00:00 0 [vsyscall]\n"
		 "rubbish\n"
		 "9000-a000 r-xp 00000000 00:00 0       [vdso]\n");
	require_ok(symlink("/bin/s\nh", "10/task/10/exe"));
	assert_scan(0, "process 10 of 7|10/10 sh|"
		       "4000+1000 at 1000 259:31 12 /bin/s\nh|"
		       "1000+2000 at 5000 8:1 11 /lib/two  words (deleted)|"
		       "7000+1000 at 0 0:0 0 |"
		       "9000+1000 at 0 0:0 0 [vdso]|"
		       "done|");
}
END_TEST

static const struct {
	const char *comm;
	unsigned flags;
	const char *expected;
} names[] = {
	{ "a) R 1 (b", 0, "process 10 of 7|10/10 a) R 1 (b|" },
	{ "two\nlines)", 0, "process 10 of 7|10/10 two\nlines)|" },
	{ "", 0, "process 10 of 7|10/10 |" },
	{ "web:1-main", 0, "process 10 of 7|10/10 web:1-main|" },
	{ "ksoftirqd/0", KERNEL_THREAD, "kthread 10 of 7|10/10 ksoftirqd/0|" },
	{ "kworker/0:1-events", KERNEL_THREAD | WORKER, "kthread 10 of 7|10/10 kworker/0:1|" },
	{ "kworker/u8:2+flush", KERNEL_THREAD | WORKER, "kthread 10 of 7|10/10 kworker/u8:2|" },
};

START_TEST(names_are_those_that_the_kernels_records_would_give)
{
	add_task(10, 10, names[_i].comm, names[_i].flags, "");
	add_task(20, 20, "not asked for", 0, "");
	assert_scan(10, names[_i].expected);
}
END_TEST

START_TEST(process_whose_leader_has_left_is_read_through_a_living_thread)
{
	add_task(10, 10, "main", EXITING, "");
	add_task(10, 11, "worker", 0, "1000-2000 r-xp 00000000 08:01 5 /bin/a\n");
	assert_scan(0, "process 10 of 7|10/11 worker|1000+1000 at 0 8:1 5 /bin/a|done|");
}
END_TEST

START_TEST(zombies_and_processes_that_vanish_are_passed_over)
{
	add_task(10, 10, "zombie", EXITING, "");
	write_text("11/task/11/stat", "");
	write_text("12/task/12/stat", "12 (cut) S 1 1");
	write_text("13/status", "");
	write_text("sys/task/1/stat", "");
	assert_scan(0, "done|");
	assert_scan(99, "");
}
END_TEST

/* A /proc with its /sys, on which the module xfs is loaded. */
struct machine {
	int proc_fd;
	struct opd_findings findings;
	struct opd_modules modules;
};

static struct machine machine_with_xfs(void)
{
	write_text("proc/modules", "xfs 8192 1 - Live 0x5000\n");
	write_text("sys/module/xfs/initsize", "0\n");
	write_text("sys/kernel/uevent_seqnum", "1\n");
	return (struct machine){ .proc_fd = open("proc", O_RDONLY | O_DIRECTORY | O_CLOEXEC) };
}

static void machine_free(struct machine *machine)
{
	close(machine->proc_fd);
	opd_findings_free(&machine->findings);
	op_array_free(&machine->modules.loaded);
}

static void scan_modules(struct machine *machine)
{
	require_ok(opd_scan_modules(&machine->findings, machine->proc_fd, &machine->modules));
}

static void assert_modules(struct machine *machine, const char *expected)
{
	scan_modules(machine);
	assert_findings(&machine->findings, expected);
}

static void reload_xfs(void)
{
	require_ok(rename("sys/module/xfs", "unloaded"));
	write_text("sys/module/xfs/initsize", "0\n");
	write_text("sys/kernel/uevent_seqnum", "3\n");
}

START_TEST(module_loaded_again_is_another_and_the_time_between_belongs_to_neither)
{
	OP_AUTO(machine_free) struct machine machine = machine_with_xfs();

	scan_modules(&machine);
	scan_modules(&machine);

	uint64_t last_seen = op_now();

	scan_modules(&machine);

	uint64_t released = machine.modules.valid_until;
	uint64_t before = op_now();

	reload_xfs();

	uint64_t after = op_now();

	scan_modules(&machine);
	require(machine.findings.records.count == 3);

	const struct op_record *records = machine.findings.records.items;

	require(records[0].time == 0 && records[0].id != records[2].id);
	require(last_seen <= released && released <= records[1].time && records[1].time <= before);
	require(records[2].time >= after);
	assert_findings(&machine.findings, "+xfs 5000+2000|-xfs 5000+2000|+xfs 5000+2000|");
}
END_TEST

START_TEST(module_that_is_listed_once_comes_before_it_goes)
{
	OP_AUTO(machine_free) struct machine machine = machine_with_xfs();

	assert_modules(&machine, "+xfs 5000+2000|");
	write_text("proc/modules", "tun 4096 0 - Live 0x9000\n");
	scan_modules(&machine);
	write_text("proc/modules", "");
	assert_modules(&machine, "-xfs 5000+2000|+tun 9000+1000|-tun 9000+1000|");
}
END_TEST

START_TEST(list_is_read_after_a_uevent_and_until_init_code_has_gone)
{
	OP_AUTO(machine_free) struct machine machine = machine_with_xfs();

	assert_modules(&machine, "+xfs 5000+2000|");
	assert_modules(&machine, "");
	write_text("proc/modules", "");
	assert_modules(&machine, "");

	write_text("proc/modules", "tun 12288 1 - Live 0x9000\nxfs 8192 1 - Live 0x5000\n");
	write_text("sys/module/tun/initsize", "8192\n");
	write_text("sys/kernel/uevent_seqnum", "2\n");
	assert_modules(&machine, "");
	assert_modules(&machine, "");
	write_text("proc/modules", "tun 4096 0 - Live 0x9000\nxfs 8192 1 - Live 0x5000\n");
	write_text("sys/module/tun/initsize", "0\n");
	assert_modules(&machine, "+tun 9000+1000|");
}
END_TEST

START_TEST(stamp_changes_with_the_modules_but_not_with_their_users)
{
	OP_AUTO(machine_free) struct machine machine = machine_with_xfs();
	uint64_t stamp = opd_scan_modules_stamp(machine.proc_fd);

	write_text("proc/modules", "xfs 8192 7 - Live 0x5000\n");
	require(opd_scan_modules_stamp(machine.proc_fd) == stamp);
	write_text("proc/modules", "tun 4096 1 - Loading 0x9000\nxfs 8192 1 - Live 0x5000\n");
	require(opd_scan_modules_stamp(machine.proc_fd) != stamp);
	write_text("proc/modules", "xfs 8192 1 - Live 0x5000\n");
	reload_xfs();
	require(opd_scan_modules_stamp(machine.proc_fd) != stamp);
}
END_TEST

/* What the scans' records are applied to. */
struct space {
	struct opd_images images;
	struct opd_kernel kernel;
};

static void space_init(struct space *space)
{
	require_ok(opd_images_init(&space->images, 1, ""));
	require_ok(opd_kernel_init(&space->kernel, &space->images, (const uint8_t[16]){ 1 }, NULL));
}

static void space_free(struct space *space)
{
	opd_kernel_free(&space->kernel);
	opd_images_free(&space->images);
}

static void apply(void *space, const struct op_record *record)
{
	opd_kernel_update(&((struct space *)space)->kernel, record);
}

static void apply_all(struct space *space, struct opd_findings *findings)
{
	while (opd_findings_next_time(findings) != UINT64_MAX)
		opd_findings_deliver_next(findings, &(struct op_sink){ NULL, apply, space });
	opd_findings_free(findings);
}

static const struct odb_image *image_at(const struct space *space, uint64_t address)
{
	const struct opd_mapping *mapping = opd_maps_find(&space->kernel.maps, address);

	require(mapping->image->stored.start + mapping->offset == mapping->start);
	return &mapping->image->stored;
}

static const struct op_record function = { PERF_RECORD_KSYMBOL,
					   .ksymbol = { 0x6000, 0x10, .name = "bpf" } };

START_TEST(symbols_are_not_taken_from_another_load)
{
	OP_AUTO(machine_free) struct machine machine = machine_with_xfs();
	OP_AUTO(space_free) struct space space = { 0 };
	const uint8_t *boot_id = space.kernel.boot_id;

	space_init(&space);
	scan_modules(&machine);
	apply_all(&space, &machine.findings);

	const struct odb_image *first = image_at(&space, 0x5000);

	require(opd_kernel_is_loaded(machine.proc_fd, boot_id, first));
	reload_xfs();
	require(!opd_kernel_is_loaded(machine.proc_fd, boot_id, first));
	scan_modules(&machine);
	apply_all(&space, &machine.findings);
	require(opd_kernel_is_loaded(machine.proc_fd, boot_id, image_at(&space, 0x5000)));
}
END_TEST

START_TEST(function_keeps_its_place_in_the_range_of_a_module)
{
	OP_AUTO(machine_free) struct machine machine = machine_with_xfs();
	OP_AUTO(space_free) struct space space = { 0 };

	space_init(&space);
	apply(&space, &function);
	scan_modules(&machine);
	apply_all(&space, &machine.findings);
	ck_assert_str_eq(image_at(&space, 0x5fff)->name, "xfs");
	ck_assert_str_eq(image_at(&space, 0x6000)->name, "bpf");
	ck_assert_str_eq(image_at(&space, 0x6010)->name, "xfs");
	write_text("proc/modules", "");
	scan_modules(&machine);
	apply_all(&space, &machine.findings);
	ck_assert_str_eq(image_at(&space, 0x6000)->name, "bpf");
	ck_assert_str_eq(image_at(&space, 0x6010)->name, ODB_KERNEL_NAME);
}
END_TEST

START_TEST(functions_are_named_only_while_none_of_their_records_can_be_missing)
{
	OP_AUTO(space_free) struct space space = { 0 };
	struct opd_findings findings = { 0 };
	uint64_t second_gap = op_now();

	space_init(&space);
	opd_kernel_forget_functions(&space.kernel);
	require_ok(opd_scan_bpf(&findings));
	opd_scan_bpf_retract(&findings, second_gap);
	apply_all(&space, &findings);
	apply(&space, &function);
	ck_assert_str_eq(image_at(&space, 0x6000)->name, ODB_KERNEL_NAME);

	require_ok(opd_scan_bpf(&findings));
	apply_all(&space, &findings);
	apply(&space, &function);
	ck_assert_str_eq(image_at(&space, 0x6000)->name, "bpf");

	require_ok(opd_scan_bpf_never(&findings));
	apply_all(&space, &findings);
	apply(&space,
	      &(struct op_record){ PERF_RECORD_KSYMBOL, .ksymbol = { 0x7000, 1, .name = "own" } });
	ck_assert_str_eq(image_at(&space, 0x7000)->name, ODB_KERNEL_NAME);
}
END_TEST

START_TEST(modules_are_announced_as_they_come_and_go)
{
	static const struct {
		const char *modules;
		const char *expected;
	} steps[] = {
		{ "xfs 8192 1 - Live 0x5000\nnew 4096 0 - Loading 0x9000\nhid 4096 0 - Live 0x0\n",
		  "+xfs 5000+2000|" },
		{ "xfs 8192 2 a,b, Live 0x5000 (OE)\n", "" },
		{ "xfs 8192 2 - Live 0x5000\nxfs 8192 2 - Live 0x5000\n", "" },
		/* The first one's size would reach into the second. */
		{ "nfs 8192 1 - Live 0x5000\ntun 65536 0 - Live 0x4000\n",
		  "-xfs 5000+2000|+tun 4000+1000|+nfs 5000+2000|" },
		{ "", "-tun 4000+1000|-nfs 5000+2000|" },
	};
	struct opd_findings findings = { 0 };
	struct opd_modules modules = { 0 };

	for (size_t i = 0; i < OP_COUNT_OF(steps); i++) {
		write_text("modules", steps[i].modules);
		require_ok(opd_scan_modules(&findings, AT_FDCWD, &modules));
		assert_findings(&findings, steps[i].expected);
	}
	op_array_free(&modules.loaded);
}
END_TEST

START_TEST(kernel_starts_at_stext_or_is_hidden)
{
	struct opd_findings findings = { 0 };

	require_ok(opd_scan_kernel(&findings, AT_FDCWD));
	assert_findings(&findings, "+kernel 0+0|");
	write_text("kallsyms", "0000000000001000 A cpu_number\nffffffff81000000 T _stext\n");
	require_ok(opd_scan_kernel(&findings, AT_FDCWD));
	assert_findings(&findings, "+kernel ffffffff81000000+0|");
}
END_TEST

void add_scan_tests(TCase *tests)
{
	tcase_add_test(tests, code_mappings_are_announced_with_the_program_first);
	add_table_test(tests, names_are_those_that_the_kernels_records_would_give, names);
	tcase_add_test(tests, process_whose_leader_has_left_is_read_through_a_living_thread);
	tcase_add_test(tests, zombies_and_processes_that_vanish_are_passed_over);
	tcase_add_test(tests,
		       module_loaded_again_is_another_and_the_time_between_belongs_to_neither);
	tcase_add_test(tests, module_that_is_listed_once_comes_before_it_goes);
	tcase_add_test(tests, list_is_read_after_a_uevent_and_until_init_code_has_gone);
	tcase_add_test(tests, stamp_changes_with_the_modules_but_not_with_their_users);
	tcase_add_test(tests, symbols_are_not_taken_from_another_load);
	tcase_add_test(tests, function_keeps_its_place_in_the_range_of_a_module);
	tcase_add_test(tests, functions_are_named_only_while_none_of_their_records_can_be_missing);
	tcase_add_test(tests, modules_are_announced_as_they_come_and_go);
	tcase_add_test(tests, kernel_starts_at_stext_or_is_hidden);
}
