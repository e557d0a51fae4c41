#include "daemon/opd_stacking.h"

#include <sys/param.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "daemon/opd_budget.h"
#include "libdb/odb_model.h"
#include "libop/base/cleanup.h"
#include "libop/base/file.h"
#include "libop/perf/extras.h"
#include "libop/unwind/walk.h"

enum {
	/* A record's size has 16 bits, and the kernel shortens the copy to fit. */
	COPY_SIZE = 63 << 10,
	/* What fits beside the largest report of the BPF program. */
	LONGEST_CHAIN_WITH_REPORT = 127,
	/* The record's header, its other fields, and the chain's length and marks. */
	REST_OF_RECORD = 256,
	LARGEST_RING = 16 << 20,
	FEWEST_COPIES = 4,
};

_Static_assert((int)OP_MAX_DEPTH <= (int)OPD_BPF_MOST_FRAMES, "the program can take any depth");
_Static_assert(OPD_BPF_LARGEST_STACK + sizeof(struct opd_bpf_report) +
			       LONGEST_CHAIN_WITH_REPORT * sizeof(uint64_t) + REST_OF_RECORD <=
		       UINT16_MAX,
	       "the kernel does not check that the program's record fits");

static uint32_t inode_of(const char *path)
{
	struct stat status;

	return stat(path, &status) ? 0 : (uint32_t)status.st_ino;
}

static int load(struct opd_stacking *stacking, const struct op_settings *settings,
		struct opd_stacking_scope scope, struct op_error *error)
{
	size_t wait_counter = op_settings_wait_event(settings);
	struct opd_bpf_options options = {
		.config = { .wants_chains = stacking->method == OP_UNWIND_FP,
			    .depth = (uint32_t)settings->depth,
			    .cpu_limit = scope.cpu_limit,
			    .page_size = (uint32_t)getpagesize(),
			    .wait_counter = (uint32_t)wait_counter,
			    .has_cgroup = scope.cgroup_fd >= 0,
			    .followed = op_is_in_first_namespace("pid") ? scope.pid : 0,
			    .mount_namespace = inode_of("/proc/self/ns/mnt") },
		.counter_count = (uint32_t)settings->event_count,
		.table_bytes = opd_budget_of(settings->max_memory, settings->event_count).shelf,
		.cgroup_fd = scope.cgroup_fd,
	};

	if (!scope.cpu_limit)
		return op_fail(error, -EPERM,
			       "BPF needs the right to sample whole CPUs; run as root");
	if (wait_counter < settings->event_count) {
		OP_AUTO(op_fclosep) FILE *kallsyms = fopen(ODB_KERNEL_NAME, "re");

		if (!kallsyms)
			return op_fail_system(error, op_errno(), "cannot read " ODB_KERNEL_NAME);
		stacking->scheduler = opd_scheduler_find(kallsyms);
		options.scheduler = &stacking->scheduler;
	}
	return opd_bpf_load(&options, &stacking->bpf, error);
}

/* A core file would have the copies. Unlike 0, a limit of 1 also holds for a pipe to a program. */
static void forgo_core_files(void)
{
	struct rlimit limit;

	if (!getrlimit(RLIMIT_CORE, &limit)) {
		limit.rlim_cur = MIN(limit.rlim_max, 1);
		setrlimit(RLIMIT_CORE, &limit);
	}
}

static bool any_takes_program(const struct op_settings *settings)
{
	for (size_t i = 0; i < settings->event_count; i++)
		if (op_event_takes_program(&settings->events[i]))
			return true;
	return false;
}

int opd_stacking_choose(struct opd_stacking *stacking, const struct op_settings *settings,
			struct opd_stacking_scope scope, struct op_error *error)
{
	enum op_unwinding wanted = settings->depth ? settings->unwinding : OP_UNWIND_FP;
	bool times_waits = op_settings_wait_event(settings) < settings->event_count;
	struct op_error *cause = &stacking->fallback;
	int err = 0;

	stacking->method = wanted == OP_UNWIND_AUTO ? OP_UNWIND_BPF : wanted;
	if (stacking->method == OP_UNWIND_BPF && !any_takes_program(settings))
		stacking->method = OP_UNWIND_TABLES;
	if (!op_native_architecture() && (wanted != OP_UNWIND_FP || times_waits)) {
		err = op_fail(cause, -ENOTSUP, "that needs x86-64 or arm64");
		stacking->method = OP_UNWIND_FP;
	} else if (stacking->method == OP_UNWIND_BPF || times_waits) {
		err = load(stacking, settings, scope, cause);
		stacking->method = err ? OP_UNWIND_TABLES : stacking->method;
	}
	if (err && times_waits)
		return op_fail(error, err, "cannot record " OP_WAIT_EVENT ": %s", cause->message);
	if (err && wanted != OP_UNWIND_AUTO)
		return op_fail(error, err, "--unwind=%s: %s", op_unwinding_name(wanted),
			       cause->message);
	if (stacking->method != OP_UNWIND_FP)
		forgo_core_files();
	return 0;
}

static enum op_unwinding method_for(const struct opd_stacking *stacking,
				    const struct op_event *event)
{
	if (event->extras & OP_EXTRA_BRANCH_CALLS)
		return OP_UNWIND_FP;
	return stacking->method == OP_UNWIND_BPF && !op_event_takes_program(event)
		       ? OP_UNWIND_TABLES
		       : stacking->method;
}

struct perf_event_attr opd_stacking_adapt(struct opd_stacking *stacking,
					  const struct op_event *event,
					  struct perf_event_attr *sampling)
{
	enum op_unwinding method = method_for(stacking, event);
	struct perf_event_attr output = { 0 };

	if (stacking->bpf)
		sampling->sample_max_stack =
			MIN(sampling->sample_max_stack, LONGEST_CHAIN_WITH_REPORT);
	stacking->chain_depth = sampling->sample_max_stack;
	if (method == OP_UNWIND_BPF || op_event_is_wait(event)) {
		output = op_event_output_attr(sampling);
		/* The kernel works out all its fields before it asks the program. */
		sampling->sample_type &= PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ADDR;
	} else if (method == OP_UNWIND_TABLES) {
		sampling->sample_type |= PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER;
		sampling->sample_regs_user = op_walk_register_mask(op_native_architecture());
		sampling->sample_stack_user = COPY_SIZE;
	}
	return output;
}

size_t opd_stacking_ring_size(const struct opd_stacking *stacking, const struct op_event *event,
			      uint64_t rate, size_t wanted)
{
	enum op_unwinding method = method_for(stacking, event);
	/* The kernel gives each of its copies the whole room, however shallow the stack. The
	 * program's take what they need, and are few. */
	uint64_t copies = method == OP_UNWIND_TABLES ? MAX(rate / 20, 64)
			  : method == OP_UNWIND_BPF  ? MAX(rate / 160, 8)
						     : 0;
	size_t size = wanted;

	while (size < LARGEST_RING && size / COPY_SIZE < copies)
		size *= 2;
	return size;
}

size_t opd_stacking_smallest_ring(const struct opd_stacking *stacking)
{
	return stacking->method == OP_UNWIND_FP ? 0 : FEWEST_COPIES * COPY_SIZE;
}
