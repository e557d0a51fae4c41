/* What the doctor knows of a machine, a store and its recent profile. Gathering is apart from
 * judging, so that tests can make up any machine. */
#pragma once

#include "libdb/odb_stats.h"
#include "libop/base/array.h"
#include "libop/base/clock.h"
#include "libop/base/pool.h"
#include "libop/control/settings.h"

#define DOCTOR_UNLIMITED UINT64_MAX

/** How far back from the newest sample the recent profile reaches. */
#define DOCTOR_RECENT (600 * OP_SECOND)

#define DOCTOR_KERNEL_TYPES "/sys/kernel/btf/vmlinux"

/** What these programs were built with. */
struct doctor_build {
	/* Unwind tables are understood on this architecture. */
	bool has_tables;
	bool has_bpf;
};

struct doctor_kernel {
	char release[65];
	/* The sysctls of these names. */
	long perf_event_paranoid;
	long perf_event_max_sample_rate;
	long perf_event_max_stack;
	long perf_event_mlock_kb;
	long kptr_restrict;
	uint32_t online_cpus;
	bool has_unified_cgroups;
	/* The old-style hierarchy of the hybrid and legacy layouts. */
	bool has_systemd_cgroups;
	bool has_btf;
};

/** What this process may do. An int is 0, or the -errno of an attempt. */
struct doctor_rights {
	bool is_root;
	/* A bit for each CAP_* that is in effect. */
	uint64_t capabilities;
	bool has_seccomp_filter;
	int sampling_own_tasks;
	int sampling_kernel;
	int sampling_system;
	int sampling_cycles;
	/* By the settings' events, on a task of its own. */
	int sampling_event[OP_MAX_EVENTS];
	/* A program for perf events that does nothing. */
	int loading_bpf;
	int reading_kallsyms;
	bool sees_kernel_addresses;
	bool has_pid_namespace;
	bool has_user_namespace;
	bool has_cgroup_namespace;
	bool has_shifted_clock;
};

/** The daemon's if one runs, and otherwise those that it would inherit. */
struct doctor_limits {
	uint64_t descriptors;
	uint64_t locked_bytes;
	bool may_lock_any;
};

enum doctor_daemon {
	DOCTOR_DAEMON_STOPPED,
	DOCTOR_DAEMON_PAUSED,
	DOCTOR_DAEMON_SAMPLING,
	/* The session directory is someone else's. */
	DOCTOR_DAEMON_PRIVATE,
	DOCTOR_DAEMON_SILENT,
};

/** Of the session directory, or of the nearest directory above it that exists. */
struct doctor_disk {
	int examining;
	/* A *_MAGIC of <linux/magic.h>. */
	uint64_t type;
	bool is_read_only;
	/* 0 if the file system has no size. */
	uint64_t bytes;
	uint64_t free_bytes;
};

enum doctor_flaw {
	/* Stacks that end at a wrong return address, or have no caller in user code. */
	DOCTOR_BROKEN_STACKS,
	DOCTOR_DEEP_STACKS,
	/* Stacks that are cut for the reason given. */
	DOCTOR_STACKS_CUT_OTHERWISE,
	DOCTOR_STRIPPED,
	DOCTOR_JIT_WITHOUT_MAP,
	DOCTOR_UNNAMED_OTHERWISE,
};

/** Samples that share a flaw. The strings are in the facts' pool. */
struct doctor_culprit {
	enum doctor_flaw flaw;
	/* The file at fault, and the program in which most of these samples fell. */
	const char *image;
	const char *program;
	/* For the flaws that are OTHERWISE. */
	const char *reason;
	/* Of the event that is examined: the first with samples, and waits only as a last resort.
	 */
	double percent;
};

struct doctor_recent {
	/* 0, or -errno with a message. */
	int reading;
	struct op_error error;
	uint64_t wall_start;
	uint64_t wall_end;
	/* Of all events. */
	struct odb_stats stats;
	/* The most frames in that event's stacks; 0 without stacks. */
	uint32_t depth;
	/* Largest first. */
	OP_ARRAY(struct doctor_culprit) culprits;
	struct op_pool strings;
};

/** The caller fills in the first six and zeroes the rest. */
struct doctor_facts {
	const char *session_dir;
	enum doctor_daemon daemon;
	int daemon_pid;
	/* What the daemon does; OP_UNWIND_AUTO unless it is sampling. */
	enum op_unwinding unwinding;
	/* Those in force: the daemon's, or those of its next start. */
	struct op_settings settings;
	/* Why those or the daemon's state could not be had, or NULL. */
	const char *trouble;

	struct doctor_build build;
	struct doctor_kernel kernel;
	struct doctor_rights rights;
	struct doctor_limits limits;
	struct doctor_disk disk;
	struct doctor_recent recent;
};

/** Fill in the build, the kernel, the rights, the limits and the disk. Changes nothing on the
 * machine. */
void doctor_examine_machine(struct doctor_facts *facts);

/** Fill the zeroed @recent from the current session. Fails only for lack of memory. */
int doctor_examine_recent(struct doctor_recent *recent, const char *session_dir);

void doctor_recent_free(struct doctor_recent *recent);

static inline bool doctor_has_capability(const struct doctor_facts *facts, int capability)
{
	return facts->rights.capabilities >> capability & 1;
}

bool doctor_is_kernel_before(const struct doctor_kernel *kernel, unsigned long major,
			     unsigned long minor);
