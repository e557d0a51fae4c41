#include "libop/perf/event.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sched.h>
#include <string.h>
#include <sys/param.h>
#include <sys/syscall.h>

#include "libop/base/cleanup.h"
#include "libop/base/clock.h"
#include "libop/base/file.h"
#include "libop/perf/extras.h"

void op_event_describe_rate(const struct op_event *event, uint64_t frequency, uint32_t slowdown,
			    struct op_buffer *out)
{
	if (event->period)
		op_buffer_printf(out, "%s every %" PRIu64, event->name, event->period * slowdown);
	else
		op_buffer_printf(out, "%s at %g Hz", event->name, (double)frequency / slowdown);
}

bool op_event_is_clock(const struct op_event *event)
{
	return event->type == PERF_TYPE_SOFTWARE &&
	       (event->config == PERF_COUNT_SW_CPU_CLOCK ||
		event->config == PERF_COUNT_SW_TASK_CLOCK || op_event_is_wait(event));
}

bool op_event_is_wait(const struct op_event *event)
{
	return event->type == PERF_TYPE_SOFTWARE && event->config == PERF_COUNT_SW_BPF_OUTPUT;
}

bool op_event_is_hardware(const struct op_event *event)
{
	return event->type != PERF_TYPE_SOFTWARE && event->type != PERF_TYPE_TRACEPOINT;
}

bool op_event_takes_program(const struct op_event *event)
{
	/* A precise sample's address can be older than its stack pointer. Of the extras, the
	 * program is shown only the data address. */
	return event->type != PERF_TYPE_TRACEPOINT && !event->precision &&
	       !(event->extras & ~(unsigned)OP_EXTRA_ADDR);
}

static int check_known(const struct op_event *event, struct op_error *error)
{
	if (!event->is_hidden)
		return 0;
	return op_fail(error, -EACCES,
		       "no permission to look for the tracepoint '%s': run as root, or mount "
		       "tracefs at /sys/kernel/tracing for this user to read",
		       event->name);
}

int op_event_counting_attr(const struct op_event *event, struct perf_event_attr *ret,
			   struct op_error *error)
{
	if (op_event_is_wait(event))
		return op_fail(error, -EINVAL,
			       OP_WAIT_EVENT " cannot be counted; operf --off-cpu records it");
	*ret = (struct perf_event_attr){
		.size = sizeof(*ret),
		.type = event->type,
		.config = event->config,
		.read_format = PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING,
		.disabled = 1,
		.exclude_kernel = !event->in_kernel,
		.exclude_user = !event->in_user,
	};
	return check_known(event, error);
}

static struct perf_event_attr common_attr(uint32_t type, uint64_t config)
{
	return (struct perf_event_attr){
		.size = sizeof(struct perf_event_attr),
		.type = type,
		.config = config,
		.sample_type = PERF_SAMPLE_TID | PERF_SAMPLE_TIME,
		.read_format = PERF_FORMAT_LOST,
		.disabled = 1,
		.sample_id_all = 1,
		.use_clockid = 1,
		.clockid = CLOCK_MONOTONIC,
	};
}

uint64_t op_highest_sample_rate(void)
{
	long rate = op_read_sysctl("/proc/sys/kernel/perf_event_max_sample_rate", 100000);

	return (uint64_t)MAX(rate, 1);
}

int op_event_check_rate(const struct op_event *event, uint64_t frequency, struct op_error *error)
{
	uint64_t max_rate = op_highest_sample_rate();

	if (!event->period && !op_event_is_wait(event) && frequency > max_rate)
		return op_fail(error, -EINVAL,
			       "%" PRIu64 " Hz is above the kernel's limit of %" PRIu64
			       "; lower --frequency "
			       "or raise the sysctl kernel.perf_event_max_sample_rate",
			       frequency, max_rate);
	return 0;
}

int op_event_sampling_attr(const struct op_event *event, uint64_t frequency, uint32_t depth,
			   struct perf_event_attr *ret, struct op_error *error)
{
	long max_depth = op_read_sysctl("/proc/sys/kernel/perf_event_max_stack", 127);
	struct perf_event_attr attr = common_attr(event->type, event->config);

	if (check_known(event, error))
		return -EACCES;
	if (event->is_uncore)
		return op_fail(error, -EINVAL,
			       "'%s' belongs to no task, so it cannot be sampled; "
			       "ocount --system-wide counts it",
			       event->name);
	/* A clock has a period, which the kernel takes and then throttles. */
	if (!op_event_is_clock(event) && op_event_check_rate(event, frequency, error))
		return -EINVAL;
	attr.sample_type |= PERF_SAMPLE_IP;
	attr.exclude_kernel = !event->in_kernel;
	attr.exclude_user = !event->in_user;
	attr.exclude_idle = event->type == PERF_TYPE_SOFTWARE;
	if (event->period) {
		attr.sample_period = event->period;
	} else if (op_event_is_clock(event)) {
		attr.sample_period = OP_SECOND / frequency;
	} else {
		/* Only here does the period vary, and only here is it worth its eight bytes. */
		attr.freq = 1;
		attr.sample_freq = frequency;
		attr.sample_type |= PERF_SAMPLE_PERIOD;
	}
	if (depth) {
		attr.sample_type |= PERF_SAMPLE_CALLCHAIN;
		/* Asking for the kernel's part takes the right to sample the kernel. */
		attr.exclude_callchain_kernel = attr.exclude_kernel;
		attr.sample_max_stack = (uint16_t)MIN((long)depth, max_depth);
	}
	op_extras_request(event->extras, &attr);
	*ret = attr;
	return 0;
}

struct perf_event_attr op_event_output_attr(const struct perf_event_attr *sampling)
{
	struct perf_event_attr attr = common_attr(PERF_TYPE_SOFTWARE, PERF_COUNT_SW_BPF_OUTPUT);

	attr.sample_period = 1;
	attr.sample_type =
		(sampling->sample_type & ~(uint64_t)(PERF_SAMPLE_PERIOD | PERF_SAMPLE_ADDR)) |
		PERF_SAMPLE_RAW;
	attr.sample_max_stack = sampling->sample_max_stack;
	attr.exclude_callchain_kernel = sampling->exclude_callchain_kernel;
	attr.exclude_callchain_user = 1;
	return attr;
}

struct perf_event_attr op_event_side_attr(void)
{
	struct perf_event_attr attr = common_attr(PERF_TYPE_SOFTWARE, PERF_COUNT_SW_DUMMY);

	attr.exclude_kernel = 1;
	attr.exclude_hv = 1;
	attr.mmap = 1;
	attr.mmap2 = 1;
	attr.comm = 1;
	attr.comm_exec = 1;
	attr.task = 1;
	attr.ksymbol = 1;
	return attr;
}

int op_event_open(struct perf_event_attr *attr, struct op_scope scope)
{
	bool in_cgroup = scope.cgroup_fd >= 0;
	unsigned long flags = PERF_FLAG_FD_CLOEXEC | (in_cgroup ? PERF_FLAG_PID_CGROUP : 0);

	for (;;) {
		long fd = syscall(SYS_perf_event_open, attr,
				  in_cgroup ? scope.cgroup_fd : scope.tid, scope.cpu, -1, flags);

		if (fd >= 0)
			return (int)fd;
		/* Linux 6.0 added the count of lost records. */
		if (errno != EINVAL || !(attr->read_format & PERF_FORMAT_LOST))
			return op_errno();
		attr->read_format &= ~(uint64_t)PERF_FORMAT_LOST;
	}
}

static int open_precisely(uint32_t precision, struct perf_event_attr *attr, struct op_scope scope)
{
	/* The level is about where a sample lands. */
	uint32_t level = attr->sample_period ? MIN(precision, OP_MOST_PRECISE - 1) : 0;
	uint64_t read_format = attr->read_format;

	for (;; level--) {
		attr->precise_ip = level & 3;
		/* A level that was refused says nothing about the kernel's age. */
		attr->read_format = read_format;

		int fd = op_event_open(attr, scope);

		if (fd >= 0 || !level || precision != OP_MOST_PRECISE)
			return fd;
	}
}

int op_event_open_part(const struct op_event *event, uint32_t part, struct perf_event_attr *attr,
		       struct op_scope scope)
{
	if (part < event->part_count) {
		attr->type = event->parts[part].type;
		attr->config = event->parts[part].config[0];
		attr->config1 = event->parts[part].config[1];
		attr->config2 = event->parts[part].config[2];
	}

	int fd = open_precisely(event->precision, attr, scope);
	bool is_generic = attr->type == PERF_TYPE_HARDWARE || attr->type == PERF_TYPE_HW_CACHE;

	if (fd != -ENOENT || !is_generic || attr->config <= PERF_HW_EVENT_MASK || scope.cpu < 0)
		return fd;
	/* A driver that does not take its type in the config is found by the CPU. */
	attr->config &= PERF_HW_EVENT_MASK;
	return open_precisely(event->precision, attr, scope);
}

int op_event_open_on_cpu(const struct op_event *event, struct perf_event_attr *attr,
			 struct op_scope scope)
{
	int part = op_event_part_for((struct op_event_site){ 0 }, event, (uint32_t)scope.cpu);

	return part < 0 ? part : op_event_open_part(event, (uint32_t)part, attr, scope);
}

static int explain_refusal(int code, const struct perf_event_attr *attr, struct op_scope scope,
			   struct op_error *error)
{
	long level = op_read_sysctl("/proc/sys/kernel/perf_event_paranoid", 2);
	long needed = scope.tid < 0 ? 0 : attr->exclude_kernel ? 2 : 1;
	const char *what = scope.tid < 0 ? "the whole system"
			   : needed == 1 ? "the kernel"
					 : "a task";

	if (level <= needed || geteuid() == 0)
		return op_fail(
			error, code,
			"no permission to profile %s: it takes CAP_PERFMON or CAP_SYS_ADMIN%s,"
			" and no seccomp filter or security module against perf_event_open",
			what, scope.tid < 0 ? "" : " unless the task is your own");
	/* Debian's level 3 ignores CAP_PERFMON. */
	return op_fail(error, code,
		       "no permission to profile %s: run as root or with %s, or set the sysctl "
		       "kernel.perf_event_paranoid to %ld (it is %ld)",
		       what, level > 2 ? "CAP_SYS_ADMIN" : "CAP_PERFMON", needed, level);
}

int op_event_explain(int code, const char *name, const struct perf_event_attr *attr,
		     struct op_scope scope, struct op_error *error)
{
	if (code == -EACCES || code == -EPERM)
		return explain_refusal(code, attr, scope, error);
	if (code == -ENOSYS)
		return op_fail(error, code, "this kernel was built without CONFIG_PERF_EVENTS");
	if (code == -EMFILE)
		return op_fail(error, code,
			       "too many events for the limit on open files (ulimit -n)");
	if (code == -ESRCH)
		return op_fail(error, code, "there is no process %d", scope.tid);

	bool is_hardware = attr->type == PERF_TYPE_HARDWARE || attr->type == PERF_TYPE_HW_CACHE ||
			   attr->type == PERF_TYPE_RAW;
	bool is_refused = code == -EINVAL || code == -EOPNOTSUPP;

	if ((attr->sample_type & PERF_SAMPLE_BRANCH_STACK) && is_refused)
		return op_fail(error, code,
			       "this CPU cannot sample '%s' with a stack of %s; try it without "
			       "that word of --sample",
			       name,
			       attr->branch_sample_type & PERF_SAMPLE_BRANCH_CALL_STACK
				       ? "branch-calls"
				       : "branches");
	if (attr->precise_ip && is_refused)
		return op_fail(error, code,
			       "this CPU cannot sample '%s' at precise level %d; the modifier P "
			       "takes the highest that works",
			       name, (int)attr->precise_ip);
	if (is_hardware && (code == -ENOENT || is_refused))
		return op_fail(
			error, code,
			"this machine has no hardware counter that can %s '%s'; " OP_DEFAULT_EVENT
			" works everywhere, and ophelp lists the rest",
			attr->sample_period ? "sample" : "count", name);
	if (attr->type >= PERF_TYPE_MAX && is_refused)
		return op_fail(error, code, "the PMU refuses to %s '%s': %s",
			       attr->sample_period ? "sample" : "count", name,
			       attr->sample_period ? "it may be one that only counts; try ocount"
			       : attr->exclude_kernel || attr->exclude_user
				       ? "it may not tell the kernel from user code"
				       : "check the values of its terms");
	if (scope.cgroup_fd >= 0 && (code == -EBADF || code == -ENOENT))
		return op_fail(error, code,
			       "the cgroup is not in the hierarchy of the perf_event controller");
	if (scope.cpu < 0)
		return op_fail_system(error, code, "cannot open event '%s'", name);
	return op_fail_system(error, code, "cannot open event '%s' on CPU %d", name, scope.cpu);
}

static bool may_open(int tid, bool in_kernel)
{
	struct perf_event_attr attr = common_attr(PERF_TYPE_SOFTWARE, PERF_COUNT_SW_DUMMY);

	attr.exclude_kernel = !in_kernel;

	OP_AUTO(op_closep)
	int fd = op_event_open(&attr, (struct op_scope){ tid, sched_getcpu(), -1 });

	return fd >= 0;
}

bool op_may_watch_cpus(void)
{
	return may_open(-1, false);
}

bool op_may_sample_kernel(void)
{
	return may_open(0, true);
}

int op_event_check_clock(struct op_error *error)
{
	OP_AUTO(op_buffer_free) struct op_buffer text = { 0 };

	/* The first line is "monotonic SECONDS NANOSECONDS". */
	if (op_read_file(AT_FDCWD, "/proc/self/timens_offsets", 256, &text))
		return 0;

	const char *line = op_buffer_text(&text);

	if (strcspn(line, "123456789") >= strcspn(line, "\n"))
		return 0;
	return op_fail(error, -ENOTSUP,
		       "cannot record in a time namespace that shifts the monotonic clock; run "
		       "outside it");
}
