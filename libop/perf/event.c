#include "libop/perf/event.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sched.h>
#include <string.h>
#include <strings.h>
#include <sys/param.h>
#include <sys/syscall.h>

#include "libop/base/cleanup.h"
#include "libop/base/clock.h"
#include "libop/base/file.h"
#include "libop/base/parse.h"

/* The kernel silently lengthens a shorter timer, which would falsify the weights. */
enum { SHORTEST_CLOCK_PERIOD = 10000 };

static const struct known_event {
	const char *name;
	uint32_t type;
	uint64_t config;
} known_events[] = {
	{ "cpu-clock", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CPU_CLOCK },
	{ "task-clock", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_TASK_CLOCK },
	{ OP_WAIT_EVENT, PERF_TYPE_SOFTWARE, PERF_COUNT_SW_BPF_OUTPUT },
	{ "page-faults", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_PAGE_FAULTS },
	{ "minor-faults", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_PAGE_FAULTS_MIN },
	{ "major-faults", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_PAGE_FAULTS_MAJ },
	{ "context-switches", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CONTEXT_SWITCHES },
	{ "cpu-migrations", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CPU_MIGRATIONS },
	{ "cycles", PERF_TYPE_HARDWARE, PERF_COUNT_HW_CPU_CYCLES },
	{ "instructions", PERF_TYPE_HARDWARE, PERF_COUNT_HW_INSTRUCTIONS },
	{ "cache-references", PERF_TYPE_HARDWARE, PERF_COUNT_HW_CACHE_REFERENCES },
	{ "cache-misses", PERF_TYPE_HARDWARE, PERF_COUNT_HW_CACHE_MISSES },
	{ "branches", PERF_TYPE_HARDWARE, PERF_COUNT_HW_BRANCH_INSTRUCTIONS },
	{ "branch-misses", PERF_TYPE_HARDWARE, PERF_COUNT_HW_BRANCH_MISSES },
};

static int find_event(const char *name, struct op_event *event, struct op_error *error)
{
	OP_AUTO(op_buffer_free) struct op_buffer names = { 0 };

	if (!strcasecmp(name, "default"))
		name = OP_DEFAULT_EVENT;
	for (size_t i = 0; i < OP_COUNT_OF(known_events); i++) {
		const struct known_event *known = &known_events[i];

		if (!strcasecmp(name, known->name)) {
			*event = (struct op_event){ known->name, known->type, known->config,
						    0,		 true,	      true };
			return 0;
		}
		op_buffer_printf(&names, "%s%s", i ? ", " : "", known->name);
	}
	return op_fail(error, -EINVAL, "unknown event '%.200s'; the events are %s", name,
		       op_buffer_text(&names));
}

int op_event_parse(const char *text, struct op_event *ret, struct op_error *error)
{
	enum { COUNT, UNIT_MASK, KERNEL, USER, FIELDS };
	static const uint64_t limits[FIELDS] = { INT64_MAX, 0, 1, 1 };
	static const char *const rules[FIELDS] = {
		"the count must be a whole number",
		"this event has no unit mask but 0",
		"the kernel field must be 0 or 1",
		"the user field must be 0 or 1",
	};
	uint64_t values[FIELDS] = { [KERNEL] = 1, [USER] = 1 };
	OP_AUTO(op_freep) char *copy = strdup(text);
	char *rest = copy;
	struct op_event event;

	if (!copy)
		return op_fail_memory(error);

	int err = find_event(strsep(&rest, ":"), &event, error);

	if (err)
		return err;
	for (size_t i = 0; rest; i++) {
		if (i == FIELDS)
			return op_fail(error, -EINVAL,
				       "event '%s': the form is NAME:COUNT:UNITMASK:KERNEL:USER",
				       text);
		if (!op_parse_number(strsep(&rest, ":"), limits[i], &values[i]))
			return op_fail(error, -EINVAL, "event '%s': %s", text, rules[i]);
	}
	event.period = values[COUNT];
	event.in_kernel = values[KERNEL];
	event.in_user = values[USER];
	if (!event.in_kernel && !event.in_user)
		return op_fail(error, -EINVAL, "event '%s' counts in neither kernel nor user code",
			       text);
	if (op_event_is_clock(&event) && event.period && event.period < SHORTEST_CLOCK_PERIOD)
		return op_fail(error, -EINVAL,
			       "event '%s': the count is in nanoseconds and must be at least %d",
			       text, SHORTEST_CLOCK_PERIOD);
	*ret = event;
	return 0;
}

void op_event_format(const struct op_event *event, struct op_buffer *out)
{
	op_buffer_printf(out, "%s:%" PRIu64 ":0:%d:%d", event->name, event->period,
			 event->in_kernel, event->in_user);
}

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

int op_event_check_rate(const struct op_event *event, uint64_t frequency, struct op_error *error)
{
	long max_rate = op_read_sysctl("/proc/sys/kernel/perf_event_max_sample_rate", 100000);

	if (!event->period && !op_event_is_wait(event) && frequency > (uint64_t)max_rate)
		return op_fail(error, -EINVAL,
			       "%" PRIu64
			       " Hz is above the kernel's limit of %ld; lower --frequency "
			       "or raise the sysctl kernel.perf_event_max_sample_rate",
			       frequency, max_rate);
	return 0;
}

int op_event_sampling_attr(const struct op_event *event, uint64_t frequency, uint32_t depth,
			   struct perf_event_attr *ret, struct op_error *error)
{
	long max_depth = op_read_sysctl("/proc/sys/kernel/perf_event_max_stack", 127);
	struct perf_event_attr attr = common_attr(event->type, event->config);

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
	*ret = attr;
	return 0;
}

struct perf_event_attr op_event_output_attr(const struct perf_event_attr *sampling)
{
	struct perf_event_attr attr = common_attr(PERF_TYPE_SOFTWARE, PERF_COUNT_SW_BPF_OUTPUT);

	attr.sample_period = 1;
	attr.sample_type =
		(sampling->sample_type & ~(uint64_t)PERF_SAMPLE_PERIOD) | PERF_SAMPLE_RAW;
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
	if (attr->type == PERF_TYPE_HARDWARE && (code == -ENOENT || code == -EOPNOTSUPP))
		return op_fail(error, code,
			       "this machine has no hardware counter that can sample "
			       "'%s'; " OP_DEFAULT_EVENT " works everywhere",
			       name);
	if (scope.cgroup_fd >= 0 && (code == -EBADF || code == -ENOENT))
		return op_fail(error, code,
			       "the cgroup is not in the hierarchy of the perf_event controller");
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
