/* Facts about the machine. Where the kernel can be asked by trying, we try. */
#include <fcntl.h>
#include <libgen.h>
#include <linux/bpf.h>
#include <linux/capability.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <sys/vfs.h>

#include "libop/base/cleanup.h"
#include "libop/base/file.h"
#include "libop/base/text.h"
#include "libop/symbols/kallsyms.h"
#include "libop/unwind/walk.h"
#include "utils/doctor/facts.h"

#define SYSCTL(name, fallback) .name = op_read_sysctl("/proc/sys/kernel/" #name, fallback)

static void find_cgroups(struct doctor_kernel *kernel)
{
	OP_AUTO(op_buffer_free) struct op_buffer lines = { 0 };

	if (op_read_file(AT_FDCWD, "/proc/self/cgroup", 1 << 20, &lines))
		return;

	const char *text = op_buffer_text(&lines);

	kernel->has_unified_cgroups = !strncmp(text, "0::", 3) || strstr(text, "\n0::");
	kernel->has_systemd_cgroups = strstr(text, ":name=systemd:");
}

static void examine_kernel(struct doctor_kernel *kernel)
{
	struct utsname system;

	*kernel = (struct doctor_kernel){
		SYSCTL(perf_event_paranoid, 2),
		SYSCTL(perf_event_max_sample_rate, 100000),
		SYSCTL(perf_event_max_stack, PERF_MAX_STACK_DEPTH),
		SYSCTL(perf_event_mlock_kb, 516),
		SYSCTL(kptr_restrict, 0),
		.online_cpus = (uint32_t)sysconf(_SC_NPROCESSORS_ONLN),
		.has_btf = !access(DOCTOR_KERNEL_TYPES, F_OK),
	};
	if (!uname(&system))
		op_text_fill(kernel->release, sizeof(kernel->release), system.release);
	find_cgroups(kernel);
}

/* The event stays disabled, so it takes no sample. */
static int try_event(struct op_event event, int tid, bool in_kernel)
{
	struct perf_event_attr attr;
	struct op_error ignored;
	/* A hybrid machine's event may not be for the CPU that we are on. */
	int cpu = tid < 0 ? sched_getcpu() : -1;

	event.in_kernel = in_kernel;
	event.in_user = true;

	int err = op_event_sampling_attr(&event, 1, 0, &attr, &ignored);
	OP_AUTO(op_closep)
	int fd =
		err ? err : op_event_open_part(&event, 0, &attr, (struct op_scope){ tid, cpu, -1 });

	return fd < 0 ? fd : 0;
}

static void try_events(struct doctor_rights *rights, const struct op_settings *settings)
{
	const struct op_event clock = { .type = PERF_TYPE_SOFTWARE,
					.config = PERF_COUNT_SW_CPU_CLOCK };
	const struct op_event cycles = { .type = PERF_TYPE_HARDWARE,
					 .config = PERF_COUNT_HW_CPU_CYCLES };

	rights->sampling_own_tasks = try_event(clock, 0, false);
	rights->sampling_kernel = try_event(clock, 0, true);
	rights->sampling_system = try_event(clock, -1, true);
	rights->sampling_cycles = try_event(cycles, 0, false);
	for (size_t i = 0; i < settings->event_count; i++)
		if (!op_event_is_wait(&settings->events[i]))
			rights->sampling_event[i] =
				try_event(settings->events[i], 0, !rights->sampling_kernel);
}

/* The program is attached to nothing, so it never runs. */
static int try_bpf(void)
{
	static const struct bpf_insn code[] = { { .code = BPF_ALU64 | BPF_MOV | BPF_K },
						{ .code = BPF_JMP | BPF_EXIT } };
	union bpf_attr attr;

	memset(&attr, 0, sizeof(attr));
	attr.prog_type = BPF_PROG_TYPE_PERF_EVENT;
	attr.insn_cnt = OP_COUNT_OF(code);
	attr.insns = (uintptr_t)code;
	attr.license = (uintptr_t) "GPL";

	OP_AUTO(op_closep) int fd = (int)syscall(SYS_bpf, BPF_PROG_LOAD, &attr, sizeof(attr));

	return fd < 0 ? op_errno() : 0;
}

static uint64_t capabilities_of(int pid)
{
	struct __user_cap_header_struct header = { _LINUX_CAPABILITY_VERSION_3, pid };
	struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = { 0 };

	syscall(SYS_capget, &header, sets);
	return (uint64_t)sets[1].effective << 32 | sets[0].effective;
}

static void examine_rights(struct doctor_rights *rights, const struct op_settings *settings)
{
	OP_AUTO(op_fclosep) FILE *kallsyms = fopen("/proc/kallsyms", "re");
	struct op_error ignored;

	rights->reading_kallsyms = kallsyms ? 0 : op_errno();
	rights->sees_kernel_addresses = kallsyms && op_kallsyms_text_start(kallsyms);
	rights->is_root = !geteuid();
	rights->capabilities = capabilities_of(0);
	rights->has_seccomp_filter = prctl(PR_GET_SECCOMP) > 0;
	rights->has_pid_namespace = !op_is_in_first_namespace("pid");
	rights->has_user_namespace = !op_is_in_first_namespace("user");
	rights->has_cgroup_namespace = !op_is_in_first_namespace("cgroup");
	rights->has_shifted_clock = op_event_check_clock(&ignored);
	rights->loading_bpf = try_bpf();
	try_events(rights, settings);
}

static struct rlimit limit_of(int pid, int resource)
{
	struct rlimit limit = { RLIM_INFINITY, RLIM_INFINITY };

	prlimit(pid, (__rlimit_resource_t)resource, NULL, &limit);
	return limit;
}

static void examine_limits(struct doctor_facts *facts)
{
	int pid = facts->daemon_pid;

	_Static_assert(RLIM_INFINITY == DOCTOR_UNLIMITED, "limits are taken as they are");
	/* A recorder raises this one as far as it may. */
	facts->limits.descriptors = limit_of(pid, RLIMIT_NOFILE).rlim_max;
	facts->limits.locked_bytes = limit_of(pid, RLIMIT_MEMLOCK).rlim_cur;
	facts->limits.may_lock_any =
		!facts->rights.has_user_namespace && (capabilities_of(pid) >> CAP_IPC_LOCK & 1);
}

static void examine_disk(struct doctor_disk *disk, const char *session_dir)
{
	char copy[PATH_MAX];
	char *path = copy;
	struct statfs system;

	op_text_fill(copy, sizeof(copy), session_dir);
	while (statfs(path, &system) < 0) {
		disk->examining = op_errno();
		if ((errno != ENOENT && errno != EACCES) || !strcmp(path, ".") ||
		    !strcmp(path, "/"))
			return;
		path = dirname(path);
	}
	*disk = (struct doctor_disk){ .type = (uint32_t)system.f_type,
				      .is_read_only = system.f_flags & ST_RDONLY,
				      .bytes = system.f_blocks * (uint64_t)system.f_bsize,
				      .free_bytes = system.f_bavail * (uint64_t)system.f_bsize };
}

void doctor_examine_machine(struct doctor_facts *facts)
{
	facts->build.has_tables = op_native_architecture();
#ifdef HAVE_BPF
	facts->build.has_bpf = true;
#endif
	examine_kernel(&facts->kernel);
	examine_rights(&facts->rights, &facts->settings);
	examine_limits(facts);
	examine_disk(&facts->disk, facts->session_dir);
}
