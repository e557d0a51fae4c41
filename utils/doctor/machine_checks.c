/* Checks of what the machine allows, against what the settings ask for. */
#include <inttypes.h>
#include <linux/capability.h>
#include <linux/magic.h>
#include <sys/param.h>

#include "libop/base/cleanup.h"
#include "utils/doctor/checks.h"
#include "utils/doctor/unwinding.h"

#define ZFS_SUPER_MAGIC 0x2fc12fc1

enum {
	OPERF_FREQUENCY = 4000,
	/* Beside the rings: tables, directories, the log, sockets and the workers' files. */
	OTHER_DESCRIPTORS = 64,
	/* With fewer, a burst of new programs outruns the quarter that holds their files. */
	AMPLE_DESCRIPTORS = 4096,
};

static bool is_refusal(int err)
{
	return err == -EACCES || err == -EPERM;
}

bool doctor_is_kernel_before(const struct doctor_kernel *kernel, unsigned long major,
			     unsigned long minor)
{
	char *rest;
	unsigned long found = strtoul(kernel->release, &rest, 10);

	return found != major ? found < major : strtoul(rest + !!*rest, NULL, 10) < minor;
}

void doctor_check_kernel(const struct doctor_facts *facts, struct doctor_report *report)
{
	const struct doctor_kernel *kernel = &facts->kernel;

	if (facts->rights.sampling_own_tasks == -ENOSYS) {
		doctor_find(report, DOCTOR_PROBLEM, "Linux %s has no perf_event_open",
			    kernel->release);
		doctor_fix(report, "boot a kernel that was built with CONFIG_PERF_EVENTS");
	} else if (doctor_is_kernel_before(kernel, 5, 10)) {
		doctor_find(report, DOCTOR_PROBLEM, "Linux %s is older than Opsight supports",
			    kernel->release);
		doctor_fix(report, "boot Linux 5.10 or later");
	} else if (doctor_is_kernel_before(kernel, 6, 0)) {
		doctor_find(report, DOCTOR_NOTE,
			    "Linux %s tells of dropped samples only with the next one, so those "
			    "just before a stop can go uncounted",
			    kernel->release);
		doctor_fix(report, "boot Linux 6.0 or later");
	} else {
		doctor_find(report, DOCTOR_OK, "Linux %s", kernel->release);
	}
}

/* @level is the highest perf_event_paranoid that allows it without a capability. */
static void explain_refusal(const struct doctor_facts *facts, struct doctor_report *report, int err,
			    long level)
{
	const struct doctor_rights *rights = &facts->rights;
	long paranoid = facts->kernel.perf_event_paranoid;
	/* Debian's level 3 ignores CAP_PERFMON. */
	bool is_capable = !rights->has_user_namespace &&
			  (doctor_has_capability(facts, CAP_SYS_ADMIN) ||
			   (paranoid < 3 && doctor_has_capability(facts, CAP_PERFMON)));

	if (!is_refusal(err))
		doctor_fix(report, "look into why perf_event_open fails with '%s'", strerror(-err));
	else if ((is_capable || paranoid <= level) && rights->has_seccomp_filter)
		doctor_fix(report, "allow perf_event_open in the seccomp filter of this container "
				   "or unit");
	else if (is_capable || paranoid <= level)
		doctor_fix(report, "allow perf events in the policy of the security module "
				   "(SELinux, AppArmor or lockdown)");
	else
		doctor_fix(report, "run %s with %s, or: sysctl kernel.perf_event_paranoid=%ld",
			   rights->has_user_namespace ? "outside this user namespace"
			   : rights->is_root	      ? "it"
						      : "as root or",
			   paranoid < 3 ? "CAP_PERFMON" : "CAP_SYS_ADMIN", level);
}

static void check_capabilities(const struct doctor_facts *facts, struct doctor_report *report)
{
	if (!doctor_has_capability(facts, CAP_SYS_PTRACE) ||
	    !(doctor_has_capability(facts, CAP_DAC_READ_SEARCH) ||
	      doctor_has_capability(facts, CAP_DAC_OVERRIDE))) {
		doctor_find(report, DOCTOR_WARNING,
			    "this user may sample other users' processes but not look into them, "
			    "so much of their code stays unnamed");
		doctor_fix(report, "run with CAP_SYS_PTRACE and CAP_DAC_READ_SEARCH, as root does");
	} else if (!doctor_has_capability(facts, CAP_SYS_ADMIN)) {
		doctor_find(report, DOCTOR_NOTE,
			    "BPF programs that were loaded before the recording stay unnamed");
		doctor_fix(report, "run with CAP_SYS_ADMIN");
	} else {
		doctor_find(report, DOCTOR_OK, "this user may sample the whole system");
	}
}

void doctor_check_permissions(const struct doctor_facts *facts, struct doctor_report *report)
{
	const struct doctor_rights *rights = &facts->rights;
	long paranoid = facts->kernel.perf_event_paranoid;

	if (rights->sampling_own_tasks == -ENOSYS)
		return;
	if (rights->sampling_own_tasks) {
		doctor_find(report, DOCTOR_PROBLEM,
			    "this user may sample nothing (perf_event_paranoid is %ld)", paranoid);
		explain_refusal(facts, report, rights->sampling_own_tasks, 2);
	} else if (rights->sampling_system) {
		doctor_find(report, DOCTOR_WARNING,
			    "this user may sample only their own programs, with operf%s "
			    "(perf_event_paranoid is %ld)",
			    rights->sampling_kernel ? ", and not their time in the kernel" : "",
			    paranoid);
		explain_refusal(facts, report, rights->sampling_system, 0);
	} else {
		check_capabilities(facts, report);
	}
}

void doctor_check_kernel_symbols(const struct doctor_facts *facts, struct doctor_report *report)
{
	const struct doctor_rights *rights = &facts->rights;

	if (rights->sampling_kernel)
		return;
	if (rights->reading_kallsyms) {
		doctor_find(report, DOCTOR_WARNING,
			    "kernel functions have no names: /proc/kallsyms cannot be read (%s)",
			    strerror(-rights->reading_kallsyms));
		doctor_fix(
			report, "%s",
			rights->reading_kallsyms == -ENOENT
				? "boot a kernel that was built with CONFIG_KALLSYMS"
				: "run without ProtectKernelTunables, or whatever else masks it");
	} else if (!rights->sees_kernel_addresses) {
		doctor_find(report, DOCTOR_WARNING,
			    "kernel functions have no names: their addresses are hidden "
			    "(kptr_restrict is %ld)",
			    facts->kernel.kptr_restrict);
		if (facts->kernel.kptr_restrict > 1)
			doctor_fix(report, "sysctl kernel.kptr_restrict=1%s",
				   doctor_has_capability(facts, CAP_SYSLOG) ? "" : ", and ");
		if (facts->kernel.kptr_restrict <= 1 || !doctor_has_capability(facts, CAP_SYSLOG))
			doctor_fix(report, "run on the host with CAP_SYSLOG, as root does");
	} else {
		doctor_find(report, DOCTOR_OK, "kernel functions can be named");
	}
}

void doctor_check_namespaces(const struct doctor_facts *facts, struct doctor_report *report)
{
	const struct doctor_rights *rights = &facts->rights;
	size_t before = report->findings.count;

	if (rights->has_shifted_clock) {
		doctor_find(report, DOCTOR_PROBLEM,
			    "nothing can be recorded in this time namespace, which shifts the "
			    "monotonic clock");
		doctor_fix(report, "run outside it");
	}
	if (rights->has_user_namespace) {
		doctor_find(report, DOCTOR_WARNING,
			    "capabilities in this user namespace do not count for sampling");
		doctor_fix(report, "run on the host, or in a container with --userns=host");
	}
	if (rights->has_pid_namespace) {
		doctor_find(report, DOCTOR_WARNING,
			    "processes outside this pid namespace cannot be told apart or named");
		doctor_fix(report, "run on the host, or in a container with --pid=host (hostPID)");
	}
	if (rights->has_cgroup_namespace) {
		doctor_find(report, DOCTOR_NOTE,
			    "cgroups outside this cgroup namespace do not have their full paths");
		doctor_fix(report, "run on the host, or in a container with --cgroupns=host");
	}
	if (report->findings.count == before)
		doctor_find(report, DOCTOR_OK, "no namespace hides the host's processes");
}

void doctor_check_cgroups(const struct doctor_facts *facts, struct doctor_report *report)
{
	const struct doctor_kernel *kernel = &facts->kernel;

	if (!kernel->has_systemd_cgroups && !kernel->has_unified_cgroups) {
		doctor_find(report, DOCTOR_WARNING,
			    "there is neither cgroup v2 nor systemd's hierarchy, so samples have "
			    "no unit or container");
		doctor_fix(report, "mount -t cgroup2 none /sys/fs/cgroup");
	} else if (kernel->has_systemd_cgroups &&
		   (facts->rights.has_pid_namespace || facts->rights.has_cgroup_namespace)) {
		doctor_find(report, DOCTOR_NOTE,
			    "with old-style cgroups, a recorder in a container has to ask /proc "
			    "for each process's, and misses some short-lived ones");
		doctor_fix(report,
			   "run on the host, or boot with systemd.unified_cgroup_hierarchy=1");
	} else {
		doctor_find(report, DOCTOR_OK, "the %s layout tells units and containers",
			    !kernel->has_systemd_cgroups  ? "unified"
			    : kernel->has_unified_cgroups ? "hybrid"
							  : "legacy");
	}
}

void doctor_check_events(const struct doctor_facts *facts, struct doctor_report *report)
{
	const struct doctor_rights *rights = &facts->rights;

	if (rights->sampling_own_tasks)
		return;
	for (size_t i = 0; i < facts->settings.event_count; i++) {
		if (!rights->sampling_event[i])
			continue;
		doctor_find(report, DOCTOR_PROBLEM, "the event %s cannot be sampled here (%s)",
			    facts->settings.events[i].name, strerror(-rights->sampling_event[i]));
		doctor_fix(report, "set --event=" OP_DEFAULT_EVENT ", which works everywhere");
	}
	if (!rights->sampling_cycles) {
		doctor_find(report, DOCTOR_OK, "hardware counters can be sampled");
		return;
	}
	doctor_find(report, DOCTOR_NOTE,
		    "no hardware counter can be sampled: there are no cycles or cache misses, and "
		    "code that runs with interrupts off is not seen");
	doctor_fix(report, "in a virtual machine, have the host pass its PMU through");
}

/* The highest that is known ahead. That of other periods depends on the workload, and the
 * kernel does not limit that of waits. */
static uint64_t wanted_rate(const struct op_settings *settings)
{
	uint64_t highest = 0;

	for (const struct op_event *event = settings->events;
	     event < settings->events + settings->event_count; event++)
		if (!op_event_is_wait(event) && (!event->period || op_event_is_clock(event)))
			highest = MAX(highest, event->period ? OP_SECOND / event->period
							     : settings->frequency);
	return highest;
}

void doctor_check_sample_rate(const struct doctor_facts *facts, struct doctor_report *report)
{
	uint64_t cap = (uint64_t)facts->kernel.perf_event_max_sample_rate;
	uint64_t wanted = wanted_rate(&facts->settings);
	uint64_t throttles = facts->recent.stats.of[ODB_THROTTLES];

	if (wanted > cap)
		doctor_find(report, DOCTOR_PROBLEM,
			    "the settings ask for %" PRIu64 " Hz, and the kernel allows %" PRIu64,
			    wanted, cap);
	else if (throttles)
		doctor_find(report, DOCTOR_PROBLEM,
			    "the kernel throttled sampling %" PRIu64
			    " times, so samples are missing; it allows %" PRIu64 " Hz",
			    throttles, cap);
	else if (cap < OPERF_FREQUENCY)
		doctor_find(report, DOCTOR_NOTE,
			    "the kernel allows %" PRIu64 " Hz, less than operf's default of %d; it "
			    "lowers this limit by itself when samples take too long",
			    cap, OPERF_FREQUENCY);
	else
		doctor_find(report, DOCTOR_OK, "the kernel allows %" PRIu64 " Hz", cap);
	if (wanted > cap || throttles || cap < OPERF_FREQUENCY)
		doctor_fix(
			report,
			"sample less often, or: sysctl kernel.perf_event_max_sample_rate=%" PRIu64,
			MAX(2 * MAX(wanted, cap), 100000));
}

void doctor_check_locked_memory(const struct doctor_facts *facts, struct doctor_report *report)
{
	const struct op_settings *settings = &facts->settings;
	uint64_t cpus = facts->kernel.online_cpus;
	uint64_t page = (uint64_t)getpagesize();
	/* Each ring has a page before it, and the side ring is half the size. */
	uint64_t kb_per_cpu = (settings->ring_size / 2 + page) / 1024;

	for (size_t i = 0; i < settings->event_count; i++)
		kb_per_cpu += (doctor_ring_size(facts, &settings->events[i]) + page) / 1024;

	uint64_t allowed_kb = cpus * (uint64_t)facts->kernel.perf_event_mlock_kb +
			      facts->limits.locked_bytes / 1024;

	if (facts->limits.may_lock_any || facts->kernel.perf_event_paranoid < 0 ||
	    cpus * kb_per_cpu <= allowed_kb) {
		doctor_find(report, DOCTOR_OK, "the rings' %" PRIu64 " KiB can be locked",
			    cpus * kb_per_cpu);
		return;
	}
	doctor_find(report, DOCTOR_WARNING,
		    "the rings need %" PRIu64 " KiB and only %" PRIu64
		    " can be locked, so they come out smaller and fill sooner",
		    cpus * kb_per_cpu, allowed_kb);
	doctor_fix(report, "run with CAP_IPC_LOCK, or: sysctl kernel.perf_event_mlock_kb=%" PRIu64,
		   kb_per_cpu);
}

void doctor_check_descriptors(const struct doctor_facts *facts, struct doctor_report *report)
{
	uint64_t limit = facts->limits.descriptors;
	/* With BPF, an event also has the one that writes for it, and the link to the program. */
	uint64_t per_event = doctor_unwinding(facts) == OP_UNWIND_BPF ? 3 : 1;
	uint64_t needed =
		facts->kernel.online_cpus * (per_event * facts->settings.event_count + 1) +
		OTHER_DESCRIPTORS;
	uint64_t ample = MAX(2 * needed, AMPLE_DESCRIPTORS);

	if (limit >= ample) {
		doctor_find(report, DOCTOR_OK, "the limit on open files is ample");
		return;
	}
	if (limit < needed)
		doctor_find(report, DOCTOR_PROBLEM,
			    "recording takes about %" PRIu64
			    " open files, and the limit is %" PRIu64,
			    needed, limit);
	else
		doctor_find(report, DOCTOR_NOTE,
			    "with a limit of %" PRIu64
			    " open files, short-lived programs may be gone before they are kept",
			    limit);
	doctor_fix(report, "ulimit -Hn %" PRIu64 ", or for the service LimitNOFILE=%" PRIu64, ample,
		   ample);
}

static const struct file_system {
	uint64_t type;
	const char *name;
	enum doctor_level level;
	const char *drawback;
} file_systems[] = {
#define VOLATILE DOCTOR_WARNING, "the history takes memory, and a reboot ends it"
#define REMOTE DOCTOR_WARNING, "recording stalls whenever its server does"
#define COPYING DOCTOR_NOTE, "room cannot be reserved, so a disk that fills costs the open slice"
	{ TMPFS_MAGIC, "tmpfs", VOLATILE },
	{ RAMFS_MAGIC, "ramfs", VOLATILE },
	{ OVERLAYFS_SUPER_MAGIC, "overlayfs", DOCTOR_NOTE, "the history ends with the container" },
	{ NFS_SUPER_MAGIC, "NFS", REMOTE },
	{ CIFS_SUPER_MAGIC, "CIFS", REMOTE },
	{ SMB2_SUPER_MAGIC, "SMB", REMOTE },
	{ CEPH_SUPER_MAGIC, "Ceph", REMOTE },
	{ V9FS_MAGIC, "9p", REMOTE },
	{ FUSE_SUPER_MAGIC, "FUSE", REMOTE },
	{ BTRFS_SUPER_MAGIC, "btrfs", COPYING },
	{ ZFS_SUPER_MAGIC, "ZFS", COPYING },
};

static void check_room(const struct doctor_facts *facts, struct doctor_report *report)
{
	uint64_t free_mb = facts->disk.free_bytes >> 20;
	/* As upkeep has it. */
	uint64_t floor = MIN(facts->settings.retention.min_free, facts->disk.bytes / 2);

	if (!facts->disk.bytes)
		return;
	if (facts->disk.free_bytes >= floor) {
		doctor_find(report, DOCTOR_OK, "%" PRIu64 " MiB are free for %s", free_mb,
			    facts->session_dir);
		return;
	}
	doctor_find(report, DOCTOR_PROBLEM,
		    "%" PRIu64 " MiB are free for %s, less than the %" PRIu64
		    " of --min-free, so history is being given up",
		    free_mb, facts->session_dir, floor >> 20);
	doctor_fix(report, "free some space, delete saved sessions, or move the session directory");
}

void doctor_check_disk(const struct doctor_facts *facts, struct doctor_report *report)
{
	const struct doctor_disk *disk = &facts->disk;

	if (disk->examining || disk->is_read_only) {
		doctor_find(report, DOCTOR_PROBLEM, "nothing can be recorded into %s: %s",
			    facts->session_dir,
			    strerror(disk->examining ? -disk->examining : EROFS));
		doctor_fix(report, "give --session-dir a directory on a writable disk");
		return;
	}
	check_room(facts, report);
	for (const struct file_system *next = file_systems;
	     next < file_systems + OP_COUNT_OF(file_systems); next++) {
		if (next->type != disk->type)
			continue;
		doctor_find(report, next->level, "%s is on %s: %s", facts->session_dir, next->name,
			    next->drawback);
		doctor_fix(report, "put it on a local ext4 or XFS, by a mount or a link");
	}
}

void doctor_check_daemon(const struct doctor_facts *facts, struct doctor_report *report)
{
	switch (facts->daemon) {
	case DOCTOR_DAEMON_SAMPLING:
		doctor_find(report, DOCTOR_OK, "it is sampling, as pid %d", facts->daemon_pid);
		break;
	case DOCTOR_DAEMON_PAUSED:
		doctor_find(report, DOCTOR_WARNING, "it runs as pid %d, with sampling off",
			    facts->daemon_pid);
		doctor_fix(report, "opcontrol --start");
		break;
	case DOCTOR_DAEMON_PRIVATE:
		doctor_find(report, DOCTOR_NOTE, "this user may not ask whether one runs in %s",
			    facts->session_dir);
		doctor_fix(report, "run opcontrol --doctor as root");
		break;
	case DOCTOR_DAEMON_SILENT:
		doctor_find(report, DOCTOR_PROBLEM, "%s", facts->trouble);
		doctor_fix(report, "see whether it is stopped, or waits for a frozen disk");
		break;
	case DOCTOR_DAEMON_STOPPED:
		if (facts->trouble) {
			doctor_find(report, DOCTOR_PROBLEM, "none can start: %s", facts->trouble);
			doctor_fix(report, "correct that file, or remove it to get the defaults");
		} else {
			doctor_find(report, DOCTOR_NOTE, "none runs in %s", facts->session_dir);
			doctor_fix(report, "opcontrol --start");
		}
	}
}
