/* The doctor's checks, on machines that are made up. */
#include <linux/capability.h>
#include <linux/magic.h>

#include "daemon/opd_stacking.h"
#include "tests/unit/subjects.h"
#include "tests/unit/support.h"
#include "utils/doctor/checks.h"
#include "utils/doctor/unwinding.h"

#define CAPABILITY(name) (UINT64_C(1) << CAP_##name)

static struct doctor_facts healthy(void)
{
	struct doctor_facts facts = {
		.session_dir = "/store",
		.daemon = DOCTOR_DAEMON_SAMPLING,
		.daemon_pid = 7,
		.unwinding = OP_UNWIND_BPF,
		.build = { true, true },
		.kernel = { "6.1.0-1-amd64", 2, 100000, 127, 516, 0, 16, true, .has_btf = true },
		.rights = { .is_root = true,
			    .capabilities = UINT64_MAX,
			    .sees_kernel_addresses = true },
		.limits = { 524288, 8 << 20, true },
		.disk = { .type = EXT4_SUPER_MAGIC,
			  .bytes = UINT64_C(99) << 30,
			  .free_bytes = UINT64_C(50) << 30 },
		.recent = { .stats.of = { 100000, 100000 }, .depth = 127 },
	};

	op_settings_init(&facts.settings);
	return facts;
}

static struct doctor_facts refused(long paranoid, uint64_t capabilities)
{
	struct doctor_facts facts = healthy();

	facts.kernel.perf_event_paranoid = paranoid;
	facts.rights.is_root = false;
	facts.rights.capabilities = capabilities;
	facts.rights.sampling_system = -EACCES;
	facts.rights.sampling_kernel = paranoid > 1 ? -EACCES : 0;
	facts.rights.sampling_own_tasks = paranoid > 2 ? -EACCES : 0;
	return facts;
}

/* A line "LEVEL CHECK: TEXT -> FIX" for each finding that is not ok. */
static struct op_buffer complaints(const struct doctor_facts *facts)
{
	OP_AUTO(doctor_report_free) struct doctor_report report = { 0 };
	struct op_buffer lines = { 0 };

	require_ok(doctor_judge(facts, &report));
	OP_FOR_EACH (finding, &report.findings)
		if (finding->level != DOCTOR_OK)
			op_buffer_printf(&lines, "%s %s: %s -> %s\n",
					 doctor_level_name(finding->level), finding->check,
					 op_buffer_text(&finding->text),
					 op_buffer_text(&finding->fix));
	return lines;
}

/* Without a @start there is no complaint; otherwise just one, which has @part. */
static void assert_finds(const struct doctor_facts *facts, const char *start, const char *part)
{
	OP_AUTO(op_buffer_free) struct op_buffer lines = complaints(facts);
	const char *text = op_buffer_text(&lines);

	if (!start) {
		ck_assert_str_eq(text, "");
		return;
	}
	ck_assert_msg(!strncmp(text, start, strlen(start)) && !strchr(text, '\n')[1],
		      "expected only '%s', not '%s'", start, text);
	assert_contains(text, part);
}

#define on(machine, change, start, part)                                                           \
	do {                                                                                       \
		struct doctor_facts facts = machine;                                               \
		change;                                                                            \
		assert_finds(&facts, start, part);                                                 \
	} while (0)
#define finds(change, start, part) on(healthy(), change, start, part)
#define accepts(change) finds(change, NULL, NULL)

START_TEST(kernel_is_judged_by_its_version_as_numbers)
{
	accepts();
	accepts(strcpy(facts.kernel.release, "10.0"));
	finds(strcpy(facts.kernel.release, "5.9.16"), "problem kernel", "5.10");
	finds(strcpy(facts.kernel.release, "4.19"), "problem kernel", "5.10");
	finds(strcpy(facts.kernel.release, "5.10.0-9"), "note kernel", "6.0");
	finds(facts.rights.sampling_own_tasks = -ENOSYS, "problem kernel", "CONFIG_PERF_EVENTS");
}

START_TEST(refusal_gets_the_fix_for_its_cause)
{
	on(refused(2, 0), , "warning permissions", "not their time in the kernel");
	on(refused(1, 0), , "warning permissions", "operf (perf");
	on(refused(2, 0), , "warning permissions",
	   "CAP_PERFMON, or: sysctl kernel.perf_event_paranoid=0");
	on(refused(3, CAPABILITY(PERFMON)), , "problem permissions",
	   "CAP_SYS_ADMIN, or: sysctl kernel.perf_event_paranoid=2");
	on(refused(3, UINT64_MAX), facts.rights.has_seccomp_filter = true, "problem permissions",
	   "seccomp");
	on(refused(0, 0), , "warning permissions", "security module");
	finds(facts.rights.sampling_own_tasks = -ENODEV, "problem permissions", "No such device");
	finds(facts.rights.capabilities = CAPABILITY(PERFMON), "warning permissions",
	      "CAP_SYS_PTRACE");
	finds(facts.rights.capabilities &= ~CAPABILITY(SYS_ADMIN), "note permissions", "BPF");
}

START_TEST(hidden_kernel_addresses_get_the_fix_for_their_cause)
{
	struct doctor_facts hidden = healthy();

	hidden.rights.sees_kernel_addresses = false;
	on(hidden, facts.kernel.kptr_restrict = 2, "warning kernel-symbols", "kptr_restrict=1\n");
	on(hidden, facts.rights.reading_kallsyms = -ENOENT, "warning kernel-symbols", "KALLSYMS");
	on(hidden, facts.rights.reading_kallsyms = -EACCES, "warning kernel-symbols", "Tunables");
	hidden.rights.capabilities &= ~CAPABILITY(SYSLOG);
	on(hidden, , "warning kernel-symbols", "-> run on the host with CAP_SYSLOG");
	on(hidden, facts.kernel.kptr_restrict = 2, "warning kernel-symbols", "=1, and run");
}

START_TEST(containers_and_cgroup_layouts_are_told)
{
	finds(facts.rights.has_pid_namespace = true, "warning namespaces", "--pid=host");
	finds(facts.rights.has_user_namespace = true, "warning namespaces", "--userns=host");
	finds(facts.rights.has_cgroup_namespace = true, "note namespaces", "--cgroupns=host");
	finds(facts.rights.has_shifted_clock = true, "problem namespaces", "time namespace");
	accepts(facts.kernel.has_systemd_cgroups = true);
	accepts((facts.kernel.has_systemd_cgroups = true,
		 facts.kernel.has_unified_cgroups = false));
	finds(facts.kernel.has_unified_cgroups = false, "warning cgroups", "mount -t cgroup2");

	struct doctor_facts contained = healthy();

	contained.kernel.has_systemd_cgroups = contained.rights.has_pid_namespace = true;

	OP_AUTO(op_buffer_free) struct op_buffer lines = complaints(&contained);

	assert_contains(op_buffer_text(&lines), "unified_cgroup_hierarchy");
}

START_TEST(settings_are_held_against_the_kernels_limits)
{
	finds(facts.rights.sampling_cycles = -ENOENT, "note events", "PMU");
	finds(facts.rights.sampling_event[0] = -ENOENT, "problem events", "--event=");
	accepts(facts.settings.frequency = 100000);
	finds(facts.settings.frequency = 100001, "problem sample-rate", "max_sample_rate=200002");
	finds((facts.settings.events[0].period = 100000,
	       facts.kernel.perf_event_max_sample_rate = 5000),
	      "problem sample-rate", "ask for 10000 Hz");
	finds(facts.kernel.perf_event_max_sample_rate = 3000, "note sample-rate", "operf");
	finds(facts.recent.stats.of[ODB_THROTTLES] = 3, "problem sample-rate", "3 times");
	accepts(facts.settings.depth = 1024);
	finds(facts.settings.depth = 0, "note stack-depth", "--callgraph");
}

static struct doctor_facts stopped(enum op_unwinding wanted)
{
	struct doctor_facts facts = healthy();

	facts.unwinding = OP_UNWIND_AUTO;
	facts.settings.unwinding = wanted;
	return facts;
}

START_TEST(what_keeps_bpf_from_working_is_named)
{
	struct doctor_facts barred = stopped(OP_UNWIND_AUTO);
	struct doctor_facts waiting = barred;

	on(barred, , NULL, NULL);
	on(barred, strcpy(facts.kernel.release, "6.0.9"), "note unwinding", "Linux 6.1");
	on(barred, facts.kernel.has_btf = false, "note unwinding", "CONFIG_DEBUG_INFO_BTF");
	on(barred, facts.build.has_bpf = false, "note unwinding", "libbpf");
	on(barred, facts.rights.loading_bpf = -ENOSYS, "note unwinding", "CONFIG_BPF_SYSCALL");
	on(barred, facts.unwinding = OP_UNWIND_TABLES, "note unwinding", "log");
	barred.rights.loading_bpf = -EPERM;
	on(barred, , "note unwinding", "security module");
	on(barred, facts.rights.has_seccomp_filter = true, "note unwinding", "seccomp");
	on(barred, facts.unwinding = OP_UNWIND_BPF, NULL, NULL);
	on(barred, facts.settings.unwinding = OP_UNWIND_BPF, "problem unwinding", "--unwind=bpf");
	on(stopped(OP_UNWIND_TABLES), , "note unwinding", "-> set --unwind=auto");

	waiting.settings.times_waits = true;
	waiting.settings = op_settings_in_force(&waiting.settings);
	on(waiting, facts.settings.events[1].period = 1000, NULL, NULL);
	on(waiting, facts.kernel.has_btf = false, "problem unwinding", "off-cpu needs BPF");
}

START_TEST(only_frame_pointers_are_held_against_the_kernels_depth)
{
	struct doctor_facts facts = stopped(OP_UNWIND_FP);

	require(op_array_push(&facts.recent.culprits,
			      (struct doctor_culprit){ DOCTOR_DEEP_STACKS, "a", "a", "", 9 }));

	OP_AUTO(op_buffer_free) struct op_buffer lines = complaints(&facts);

	assert_contains(op_buffer_text(&lines), "note unwinding: stacks follow frame pointers");
	assert_contains(op_buffer_text(&lines), "perf_event_max_stack=512\n");
	assert_contains(op_buffer_text(&lines), "--callgraph=508, after: sysctl");
	doctor_recent_free(&facts.recent);
}

START_TEST(rings_are_as_large_as_the_recorder_makes_them)
{
	for (enum op_unwinding method = OP_UNWIND_BPF; method <= OP_UNWIND_FP; method++) {
		struct doctor_facts facts = stopped(method);
		struct opd_stacking stacking = { .method = method };

		for (uint64_t rate = 1; rate <= 100000; rate += 1 + rate / 50) {
			facts.settings.frequency = rate;
			ck_assert_uint_eq(doctor_ring_size(&facts, facts.settings.events),
					  opd_stacking_ring_size(&stacking,
								 &facts.settings.events[0], rate,
								 facts.settings.ring_size));
		}
	}
}

START_TEST(resource_limits_are_held_against_what_the_rings_take)
{
	struct doctor_facts limited = healthy();
	uint64_t kb_per_cpu = 512 + 256 + 2 * (uint64_t)getpagesize() / 1024;

	limited.limits.may_lock_any = false;
	limited.limits.locked_bytes = 16 * (kb_per_cpu - 516) * 1024;
	on(limited, , NULL, NULL);
	limited.limits.locked_bytes--;
	on(limited, , "warning locked-memory", "perf_event_mlock_kb=");
	on(limited, facts.kernel.perf_event_paranoid = -1, NULL, NULL);
	on(limited, facts.limits.locked_bytes = DOCTOR_UNLIMITED, NULL, NULL);
	accepts(facts.limits.descriptors = 4096);
	finds(facts.limits.descriptors = 1024, "note descriptors", "LimitNOFILE=4096");
	finds((facts.limits.descriptors = 1024, facts.kernel.online_cpus = 512),
	      "problem descriptors", "about 2112");
}

START_TEST(disk_and_daemon_are_judged)
{
	finds(facts.disk.free_bytes = 5 << 20, "problem disk", "5 MiB are free for /store");
	accepts((facts.disk.free_bytes = 5 << 20, facts.settings.retention.min_free = 1 << 20));
	accepts((facts.disk.free_bytes = 5 << 20, facts.disk.bytes = 8 << 20));
	finds(facts.disk.is_read_only = true, "problem disk", "Read-only");
	finds(facts.disk.examining = -ENOTDIR, "problem disk", "Not a directory");
	finds(facts.disk.type = TMPFS_MAGIC, "warning disk", "reboot");
	finds(facts.disk.type = NFS_SUPER_MAGIC, "warning disk", "NFS");
	finds(facts.disk.type = BTRFS_SUPER_MAGIC, "note disk", "btrfs");
	finds(facts.daemon = DOCTOR_DAEMON_PAUSED, "warning daemon", "--start");
	finds(facts.daemon = DOCTOR_DAEMON_STOPPED, "note daemon", "--start");
	finds(facts.daemon = DOCTOR_DAEMON_PRIVATE, "note daemon", "as root");
	finds((facts.daemon = DOCTOR_DAEMON_STOPPED, facts.trouble = "rc:3: bad"), "problem daemon",
	      "rc:3: bad");
	finds((facts.daemon = DOCTOR_DAEMON_SILENT, facts.trouble = "no answer"), "problem daemon",
	      "frozen");
}

START_TEST(losses_are_weighed)
{
	finds(facts.recent.stats.of[ODB_LOST_RING_FULL] = 5, "note samples",
	      "-> raise --ring-size");
	finds(facts.recent.stats.of[ODB_LOST_NO_TABLE] = 500, "problem samples", "(0.50%)");
	accepts(facts.recent.stats.of[ODB_UNMAPPED_SAMPLES] = 5);
	finds(facts.recent.stats.of[ODB_UNMAPPED_SAMPLES] = 5000, "warning samples", "5.0%");
	finds(facts.recent.stats.of[ODB_SIDE_RECORDS_LOST] = 1, "warning samples", "--ring-size");
	finds(facts.recent.stats.of[ODB_SKIPPED_BY_KERNEL] = 25000, "warning samples", "20.0%");
	finds(facts.recent.stats.of[ODB_SLOWED_SAMPLES] = 9000, "warning samples", "--max-cpu");
	finds(facts.recent.stats.of[ODB_FOLDED_SAMPLES] = 9000, "warning samples", "--max-memory");
	finds(facts.recent = (struct doctor_recent){ -EACCES }, "note samples", "--group");
	finds(facts.recent = (struct doctor_recent){ -ENODATA }, "note samples", "ask again");
}

static const struct {
	struct doctor_culprit culprit;
	const char *start;
	const char *part;
} culprits[] = {
	{ { DOCTOR_BROKEN_STACKS, "/lib/z.so", "/bin/zip", "", 30 },
	  "warning stacks: 30.0%",
	  "/lib/z.so (most under zip) -> unless its processes are very short" },
	{ { DOCTOR_STACKS_CUT_OTHERWISE, "/bin/a", "/bin/a", "it is odd; mend it", 9 },
	  "warning stacks",
	  "cut in /bin/a: it is odd -> mend it" },
	{ { DOCTOR_BROKEN_STACKS, "/jdk/java", "/jdk/java", "", 2 },
	  "note stacks",
	  "PreserveFramePointer" },
	{ { DOCTOR_DEEP_STACKS, "/bin/a", "/bin/a", "", 9 },
	  "warning stacks",
	  "--callgraph=508\n" },
	{ { DOCTOR_STRIPPED, "/bin/a", "/bin/a", "", 9 }, "warning names", "debug symbols" },
	{ { DOCTOR_JIT_WITHOUT_MAP, "/bin/nodejs", "/bin/nodejs", "", 9 },
	  "warning names",
	  "--perf-basic-prof" },
	{ { DOCTOR_JIT_WITHOUT_MAP, "/bin/a", "/bin/a", "", 9 }, "warning names", "perf-PID.map" },
	{ { DOCTOR_UNNAMED_OTHERWISE, "/bin/a", "/bin/a", "it is gone; find it", 9 },
	  "warning names",
	  "it is gone -> find it" },
};

START_TEST(culprit_gets_its_own_fix)
{
	struct doctor_facts facts = healthy();

	require(op_array_push(&facts.recent.culprits, culprits[_i].culprit));
	assert_finds(&facts, culprits[_i].start, culprits[_i].part);
	doctor_recent_free(&facts.recent);
}

START_TEST(culprits_beyond_the_first_few_are_summed)
{
	struct doctor_facts facts = healthy();

	for (int i = 0; i < 11; i++)
		require(op_array_push(&facts.recent.culprits,
				      (struct doctor_culprit){ DOCTOR_STRIPPED, "a", "a", "", 2 }));

	OP_AUTO(op_buffer_free) struct op_buffer lines = complaints(&facts);

	assert_contains(op_buffer_text(&lines), "another 6.0% are in 3 more files");
	doctor_recent_free(&facts.recent);
}

void add_doctor_tests(TCase *tests)
{
	tcase_add_test(tests, kernel_is_judged_by_its_version_as_numbers);
	tcase_add_test(tests, refusal_gets_the_fix_for_its_cause);
	tcase_add_test(tests, hidden_kernel_addresses_get_the_fix_for_their_cause);
	tcase_add_test(tests, containers_and_cgroup_layouts_are_told);
	tcase_add_test(tests, settings_are_held_against_the_kernels_limits);
	tcase_add_test(tests, what_keeps_bpf_from_working_is_named);
	tcase_add_test(tests, only_frame_pointers_are_held_against_the_kernels_depth);
	tcase_add_test(tests, rings_are_as_large_as_the_recorder_makes_them);
	tcase_add_test(tests, resource_limits_are_held_against_what_the_rings_take);
	tcase_add_test(tests, disk_and_daemon_are_judged);
	tcase_add_test(tests, losses_are_weighed);
	add_table_test(tests, culprit_gets_its_own_fix, culprits);
	tcase_add_test(tests, culprits_beyond_the_first_few_are_summed);
}
