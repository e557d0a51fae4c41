#include "utils/doctor/unwinding.h"

#include <inttypes.h>
#include <linux/capability.h>
#include <sys/param.h>

#include "utils/doctor/checks.h"

/* As in daemon/opd_stacking.c, which a test holds them against. */
enum { COPY_SIZE = 63 << 10, LARGEST_RING = 16 << 20 };

struct obstacle {
	const char *cause;
	const char *fix;
};

/* Without a cause if nothing is known to keep BPF from working. */
static struct obstacle find_obstacle(const struct doctor_facts *facts)
{
	const struct doctor_rights *rights = &facts->rights;
	bool is_capable =
		!rights->has_user_namespace && (doctor_has_capability(facts, CAP_SYS_ADMIN) ||
						(doctor_has_capability(facts, CAP_BPF) &&
						 doctor_has_capability(facts, CAP_PERFMON)));
	bool is_refused = rights->loading_bpf == -EPERM || rights->loading_bpf == -EACCES;

	if (facts->unwinding == OP_UNWIND_BPF)
		return (struct obstacle){ 0 };
	if (!facts->build.has_tables)
		return (struct obstacle){ "it needs x86-64 or arm64", "" };
	if (!facts->build.has_bpf)
		return (struct obstacle){ "this build has no BPF program",
					  "build Opsight with libbpf and clang" };
	if (doctor_is_kernel_before(&facts->kernel, 6, 1))
		return (struct obstacle){ "this kernel is too old", "boot Linux 6.1 or later" };
	if (!facts->kernel.has_btf)
		return (struct obstacle){ "there is no " DOCTOR_KERNEL_TYPES,
					  "boot a kernel that was built with "
					  "CONFIG_DEBUG_INFO_BTF, and have /sys mounted" };
	if (is_refused)
		return (struct obstacle){
			"this user may not load BPF programs",
			!is_capable ? "run on the host as root, or with CAP_BPF and CAP_PERFMON"
			: rights->has_seccomp_filter
				? "allow bpf in the seccomp filter of this container or unit"
				: "allow BPF in the policy of the security module (SELinux, "
				  "AppArmor or lockdown)"
		};
	if (rights->loading_bpf)
		return (struct obstacle){
			"this kernel takes no BPF programs for perf events",
			"boot a kernel that was built with CONFIG_BPF_SYSCALL and CONFIG_BPF_EVENTS"
		};
	if (rights->sampling_system)
		return (struct obstacle){ "this user may not sample whole CPUs",
					  "run on the host as root" };
	return (struct obstacle){ 0 };
}

enum op_unwinding doctor_unwinding(const struct doctor_facts *facts)
{
	if (facts->unwinding != OP_UNWIND_AUTO)
		return facts->unwinding;
	if (!facts->settings.depth || !facts->build.has_tables)
		return OP_UNWIND_FP;
	if (facts->settings.unwinding != OP_UNWIND_AUTO)
		return facts->settings.unwinding;
	return find_obstacle(facts).cause ? OP_UNWIND_TABLES : OP_UNWIND_BPF;
}

uint64_t doctor_ring_size(const struct doctor_facts *facts, const struct op_event *event)
{
	enum op_unwinding method = doctor_unwinding(facts);
	uint64_t rate = !event->period		   ? facts->settings.frequency
			: op_event_is_clock(event) ? OP_SECOND / event->period
						   : UINT32_MAX;
	uint64_t copies = method == OP_UNWIND_TABLES ? MAX(rate / 20, 64)
			  : method == OP_UNWIND_BPF  ? MAX(rate / 160, 8)
						     : 0;
	uint64_t size = facts->settings.ring_size;

	while (size < LARGEST_RING && size / COPY_SIZE < copies)
		size *= 2;
	return size;
}

/* Returns whether BPF is needed and cannot be had. */
static bool check_demands(const struct doctor_facts *facts, struct obstacle obstacle,
			  struct doctor_report *report)
{
	const struct op_settings *settings = &facts->settings;
	bool times_waits = op_settings_wait_event(settings) < settings->event_count;

	/* A daemon that samples has what its settings need. */
	if (!obstacle.cause || facts->unwinding != OP_UNWIND_AUTO ||
	    (!times_waits && (!settings->depth || settings->unwinding != OP_UNWIND_BPF)))
		return false;
	doctor_find(report, DOCTOR_PROBLEM, "%s needs BPF, which cannot work here: %s",
		    times_waits ? "the event " OP_WAIT_EVENT : "--unwind=bpf", obstacle.cause);
	doctor_fix(report, "%s%sdo without that setting", obstacle.fix,
		   *obstacle.fix ? "; or " : "");
	return true;
}

void doctor_check_unwinding(const struct doctor_facts *facts, struct doctor_report *report)
{
	struct obstacle obstacle = find_obstacle(facts);
	enum op_unwinding method = doctor_unwinding(facts);
	enum op_unwinding wanted = facts->settings.unwinding;

	if (facts->rights.sampling_own_tasks || check_demands(facts, obstacle, report) ||
	    !facts->settings.depth)
		return;
	if (method == OP_UNWIND_BPF) {
		doctor_find(report, DOCTOR_OK, "stacks %s unwound in the kernel, by BPF",
			    facts->unwinding == OP_UNWIND_BPF ? "are" : "can be");
	} else if (method == OP_UNWIND_FP) {
		doctor_find(
			report, DOCTOR_NOTE,
			"stacks follow frame pointers, which most of a distribution's code lacks");
		if (facts->build.has_tables)
			doctor_fix(report, "set --unwind=auto, which %s",
				   obstacle.cause ? "unwinds copies of stacks here"
						  : "can use BPF here");
	} else if (obstacle.cause) {
		doctor_find(report, DOCTOR_NOTE,
			    "stacks are copied to be unwound, which costs more than BPF and cuts "
			    "those over %d KiB: %s",
			    COPY_SIZE >> 10, obstacle.cause);
		doctor_fix(report, "%s", obstacle.fix);
	} else {
		doctor_find(report, DOCTOR_NOTE,
			    "stacks are copied to be unwound, although BPF should work here");
		doctor_fix(report, wanted == OP_UNWIND_AUTO
					   ? "see the daemon's log for why it did not load"
					   : "set --unwind=auto");
	}
}

void doctor_check_stack_depth(const struct doctor_facts *facts, struct doctor_report *report)
{
	uint64_t depth = facts->settings.depth;
	long most = facts->kernel.perf_event_max_stack;

	if (!depth) {
		doctor_find(report, DOCTOR_NOTE, "the settings record no call stacks");
		doctor_fix(report, "set --callgraph=%d", OP_DEFAULT_DEPTH);
	} else if (depth > (uint64_t)most && doctor_unwinding(facts) == OP_UNWIND_FP) {
		doctor_find(report, DOCTOR_WARNING,
			    "the settings ask for %" PRIu64
			    " frames, and the kernel follows %ld frame pointers",
			    depth, most);
		doctor_fix(
			report,
			"while nothing records stacks: sysctl kernel.perf_event_max_stack=%" PRIu64,
			depth);
	} else {
		doctor_find(report, DOCTOR_OK, "stacks have up to %" PRIu64 " frames", depth);
	}
}
