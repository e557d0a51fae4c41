/* ocount: counts events for a command, processes, threads or CPUs. */
#include <inttypes.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/timerfd.h>

#include "libop/base/cleanup.h"
#include "libop/base/clock.h"
#include "libop/base/parse.h"
#include "libop/base/text.h"
#include "libop/control/options.h"
#include "libop/control/settings.h"
#include "utils/ocount/layout.h"
#include "utils/ocount/target.h"
#include "utils/operf/workload.h"

#define PROGRAM "ocount"

/* Intervals are whole ticks, as in OProfile. */
enum { TICK_MS = 100 };

struct arguments {
	enum target_kind kind;
	/* The argument of the option that gave the kind. */
	const char *list;
	const char **command;
	struct op_event events[OP_MAX_EVENTS];
	size_t event_count;
	bool separates_threads;
	bool separates_cpus;
	bool is_brief;
	bool is_verbose;
	const char *output;
	/* In ticks, or 0 for the whole run; and after how many to stop, or 0. */
	uint64_t interval;
	uint64_t most_intervals;
};

static int take_events(struct arguments *arguments, const char *list, struct op_error *error)
{
	OP_AUTO(op_freep) char *copy = strdup(list);
	char *rest = copy;

	if (!copy)
		return op_fail_memory(error);
	for (const char *item; (item = op_next_event(&rest));) {
		if (arguments->event_count == OP_MAX_EVENTS)
			return op_fail(error, -EINVAL, "at most %d events at once", OP_MAX_EVENTS);

		int err = op_event_parse_at((struct op_event_site){ 0 }, item, OP_FOR_COUNTING,
					    &arguments->events[arguments->event_count++], error);

		if (err)
			return err;
	}
	return 0;
}

static int take_interval(struct arguments *arguments, const char *text, struct op_error *error)
{
	OP_AUTO(op_freep) char *copy = strdup(text);
	char *rest = copy;
	uint64_t milliseconds;

	if (!copy)
		return op_fail_memory(error);
	arguments->most_intervals = 0;
	if (!op_parse_number(strsep(&rest, ":"), UINT32_MAX, &milliseconds) || !milliseconds ||
	    (rest && (!op_parse_number(rest, UINT32_MAX, &arguments->most_intervals) ||
		      !arguments->most_intervals)))
		return op_fail(error, -EINVAL,
			       "--time-interval: '%s' is not MILLISECONDS[:TIMES], both above 0",
			       text);
	arguments->interval = milliseconds < TICK_MS ? 1 : (milliseconds + TICK_MS / 2) / TICK_MS;
	return 0;
}

static int fail_targets(struct op_error *error)
{
	return op_fail(error, -EINVAL,
		       "give exactly one of a command, --system-wide, --cpu-list, --process-list "
		       "and --thread-list; see ocount --help");
}

static int take_option(void *context, int option, const char *argument, struct op_error *error)
{
	struct arguments *arguments = context;
	enum target_kind kind = option == 's'	? TARGET_SYSTEM
				: option == 'C' ? TARGET_CPUS
				: option == 'p' ? TARGET_PROCESSES
				: option == 'r' ? TARGET_THREADS
						: TARGET_COMMAND;

	if (kind != TARGET_COMMAND) {
		if (arguments->kind != TARGET_COMMAND)
			return fail_targets(error);
		arguments->kind = kind;
		arguments->list = argument;
	}
	if (option == 'f')
		arguments->output = argument;
	arguments->separates_threads |= option == 't';
	arguments->separates_cpus |= option == 'c';
	arguments->is_brief |= option == 'b';
	arguments->is_verbose |= option == 'V';
	return option == 'e'   ? take_events(arguments, argument, error)
	       : option == 'i' ? take_interval(arguments, argument, error)
			       : 0;
}

static bool is_of_tasks(const struct arguments *arguments)
{
	return arguments->kind == TARGET_PROCESSES || arguments->kind == TARGET_THREADS;
}

static bool can_count_cycles(void)
{
	OP_AUTO(op_counter_close) struct op_counter counter = { 0 };
	struct op_event event;
	struct op_error ignored;

	return !op_event_parse("cycles:u", &event, &ignored) &&
	       !op_counter_open(&counter, &event, (struct op_scope){ 0, -1, -1 }, 0, &ignored);
}

static int complete(struct arguments *arguments, struct op_error *error)
{
	if ((arguments->kind == TARGET_COMMAND) == !*arguments->command)
		return fail_targets(error);
	if (arguments->separates_threads && !is_of_tasks(arguments))
		return op_fail(error, -EINVAL,
			       "--separate-thread goes with --process-list or --thread-list");
	if (arguments->separates_cpus && !target_is_cpus(arguments->kind))
		return op_fail(error, -EINVAL,
			       "--separate-cpu goes with --system-wide or --cpu-list");
	for (size_t i = 0; i < arguments->event_count; i++)
		op_event_fall_back(&arguments->events[i], OP_FOR_COUNTING,
				   op_terminal_warner(PROGRAM));
	if (arguments->event_count)
		return 0;
	return take_events(arguments, can_count_cycles() ? "cycles" : OP_DEFAULT_EVENT, error);
}

/* Returns whether any event had to give up the kernel. */
static bool leave_out_kernel(struct arguments *arguments)
{
	bool any = false;

	if (target_is_cpus(arguments->kind) || op_may_sample_kernel())
		return false;
	for (size_t i = 0; i < arguments->event_count; i++) {
		struct op_event *event = &arguments->events[i];

		if (event->in_kernel && event->in_user) {
			event->in_kernel = false;
			any = true;
		}
	}
	return any;
}

/* Events times threads or CPUs can be far more than the usual 1024. */
static void allow_many_descriptors(void)
{
	struct rlimit limit;

	if (!getrlimit(RLIMIT_NOFILE, &limit)) {
		limit.rlim_cur = limit.rlim_max;
		setrlimit(RLIMIT_NOFILE, &limit);
	}
}

static int open_counters(const struct arguments *arguments, pid_t child, struct meters *meters,
			 struct op_error *error)
{
	unsigned flags = child ? OP_COUNT_CHILDREN | OP_COUNT_FROM_EXEC
			 : arguments->kind == TARGET_PROCESSES ? OP_COUNT_CHILDREN
							       : 0;
	meter_ids ids = { 0 };
	int err = child ? 0 : target_resolve(arguments->kind, arguments->list, &ids, error);

	if (child && !op_array_push(&ids, (uint32_t)child))
		err = op_fail_memory(error);
	allow_many_descriptors();
	meters->are_cpus = target_is_cpus(arguments->kind);
	for (size_t i = 0; i < arguments->event_count && !err; i++) {
		const struct op_event *event = &arguments->events[i];

		if (arguments->is_verbose)
			op_text_say(stderr, PROGRAM, "%s is type %" PRIu32 ", config %#" PRIx64,
				    event->name, event->type, event->config);
		err = meters_add(meters, event, &ids, flags, error);
	}
	op_array_free(&ids);
	return err;
}

struct run {
	const struct arguments *arguments;
	struct meters meters;
	struct layout layout;
	struct op_buffer subject;
	/* NULL for stdout. */
	FILE *file;
	int timer_fd;
	bool has_warned;
};

static void free_run(struct run *run)
{
	meters_free(&run->meters);
	op_buffer_free(&run->subject);
	op_fclosep(&run->file);
	op_closep(&run->timer_fd);
}

static int prepare_output(struct run *run, struct op_error *error)
{
	static const char *const subjects[] = {
		[TARGET_SYSTEM] = "the whole system",
		[TARGET_CPUS] = "the specified CPU(s)",
		[TARGET_PROCESSES] = "the specified process(es)",
		[TARGET_THREADS] = "the specified thread(s)",
	};
	const struct arguments *arguments = run->arguments;

	if (*arguments->command)
		target_add_path(*arguments->command, &run->subject);
	run->layout = (struct layout){
		.is_brief = arguments->is_brief,
		.subject = *arguments->command ? op_buffer_text(&run->subject)
					       : subjects[arguments->kind],
		.id_title = arguments->separates_cpus	   ? "CPU"
			    : arguments->separates_threads ? "Task ID"
							   : NULL,
	};
	if (arguments->output && !(run->file = fopen(arguments->output, "we")))
		return op_fail_system(error, op_errno(), "cannot write %s", arguments->output);
	return 0;
}

static void warn_if_starved(struct run *run, const struct meter_row *row)
{
	if (run->has_warned || !row->is_scaled || row->count.running)
		return;
	run->has_warned = true;
	op_text_say(stderr, PROGRAM,
		    "warning: '%s' never had its turn on a counter, so its 0 means nothing; count "
		    "fewer events, or for longer",
		    row->event->name);
}

static int report(struct run *run, struct op_error *error)
{
	OP_AUTO(op_buffer_free) struct op_buffer text = { 0 };
	FILE *out = run->file ? run->file : stdout;
	struct meter_reading reading = { 0 };
	int err = meters_read(&run->meters, run->layout.id_title, &reading, error);

	layout_add(&run->layout, &reading, run->arguments->interval ? op_clock(CLOCK_REALTIME) : 0,
		   &text);
	OP_FOR_EACH (row, &reading.rows)
		warn_if_starved(run, row);
	op_array_free(&reading.rows);
	if (err || text.failed)
		return err ? err : op_fail_memory(error);
	if (fputs(op_buffer_text(&text), out) < 0 || fflush(out))
		return op_fail_system(error, op_errno(), "cannot write the output");
	return 0;
}

static int start_timer(struct run *run, struct op_error *error)
{
	struct timespec tick = op_to_timespec(TICK_MS * OP_MILLISECOND);

	run->timer_fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC);
	if (run->timer_fd < 0 ||
	    timerfd_settime(run->timer_fd, 0, &(struct itimerspec){ tick, tick }, NULL) < 0)
		return op_fail_system(error, op_errno(), "cannot set a timer");
	return 0;
}

/* Returns the command's status, or -errno. */
static int follow(struct run *run, struct workload *workload, struct op_error *error)
{
	const struct arguments *arguments = run->arguments;
	uint64_t intervals = 0;
	uint64_t ticks = 0;
	uint64_t more;

	while (workload_wait(workload, run->timer_fd)) {
		if (is_of_tasks(arguments) && !target_is_alive(arguments->kind, arguments->list))
			break;
		if (read(run->timer_fd, &more, sizeof(more)) == sizeof(more))
			ticks += more;
		if (!arguments->interval || ticks < arguments->interval)
			continue;
		ticks %= arguments->interval;

		int err = report(run, error);

		if (err || ++intervals == arguments->most_intervals)
			return err;
	}

	int status = workload_exit_status(workload);
	int err = report(run, error);

	return err ? err : status;
}

static int count(struct arguments *arguments, struct op_error *error)
{
	OP_AUTO(workload_free) struct workload workload = WORKLOAD_INIT;
	OP_AUTO(free_run) struct run run = { .arguments = arguments, .timer_fd = -1 };
	bool lacks_kernel = leave_out_kernel(arguments);
	int err = workload_prepare(&workload, arguments->command, 0, error);

	if (!err)
		err = open_counters(arguments, workload.child, &run.meters, error);
	if (!err)
		err = prepare_output(&run, error);
	if (!err)
		err = start_timer(&run, error);
	if (!err)
		err = workload_launch(&workload, *arguments->command, error);
	if (err)
		return err;
	if (!workload.child)
		meters_start(&run.meters);
	if (lacks_kernel)
		op_text_say(stderr, PROGRAM,
			    "warning: events in the kernel are not counted; that takes root, "
			    "CAP_PERFMON or the sysctl kernel.perf_event_paranoid at 1");
	if (!workload.child && !arguments->most_intervals)
		op_text_say(stderr, PROGRAM, "Counting; stop it with Ctrl-C or kill -INT %d",
			    getpid());
	return follow(&run, &workload, error);
}

int main(int argc, char **argv)
{
	const struct poptOption table[] = {
		OP_VALUED("events", 'e', 'e', "LIST",
			  "count NAME[:MASK[:KERNEL[:USER]]]; see ophelp"),
		{ "event", 0, POPT_ARG_STRING | POPT_ARGFLAG_DOC_HIDDEN, NULL, 'e', NULL, NULL },
		OP_FLAG("system-wide", 's', 's', "count on every CPU"),
		OP_VALUED("cpu-list", 'C', 'C', "CPUS", "count on these CPUs, such as 0,2-5"),
		OP_VALUED("process-list", 'p', 'p', "PIDS",
			  "count for these processes and the children that they start"),
		OP_VALUED("thread-list", 'r', 'r', "TIDS", "count for these threads alone"),
		OP_FLAG("separate-thread", 't', 't', "a row for each thread"),
		OP_FLAG("separate-cpu", 'c', 'c', "a row for each CPU"),
		OP_VALUED("time-interval", 'i', 'i', "MS[:N]",
			  "print the counts of each interval, and stop after N"),
		OP_FLAG("brief-format", 'b', 'b', "print comma-separated values"),
		OP_VALUED("output-file", 'f', 'f', "FILE", "write the counts there"),
		OP_FLAG("verbose", 'V', 'V', "show the events' codes"),
		{ NULL, 'h', POPT_ARGFLAG_DOC_HIDDEN, NULL, OP_OPTION_HELP, NULL, NULL },
		{ NULL, 'u', POPT_ARGFLAG_DOC_HIDDEN, NULL, OP_OPTION_USAGE, NULL, NULL },
		POPT_TABLEEND,
	};
	struct arguments arguments = { 0 };
	struct op_command command = { PROGRAM,	   "[OPTION...] [COMMAND [ARGUMENT...]]",
				      table,	   OP_OPERANDS_ARE_COMMAND,
				      take_option, &arguments };
	OP_AUTO(op_options_free) struct op_options options = { 0 };
	struct op_error error;
	int result = op_options_parse(&command, argc, argv, stdout, &options, &error);

	arguments.command = options.operands;
	if (!result && !options.answered)
		result = complete(&arguments, &error);
	if (!result && !options.answered)
		result = count(&arguments, &error);
	return op_exit_status(PROGRAM, result, &error);
}
