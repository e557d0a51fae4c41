/* operf: records one command, one process, one cgroup or the whole system, without a daemon. */
#include <inttypes.h>
#include <malloc.h>

#include "daemon/opd_parser.h"
#include "daemon/opd_recording.h"
#include "daemon/opd_upkeep.h"
#include "libop/base/cleanup.h"
#include "libop/base/parse.h"
#include "libop/base/text.h"
#include "libop/control/options.h"
#include "libop/control/retired.h"
#include "libop/control/service.h"
#include "utils/operf/trace.h"
#include "utils/operf/workload.h"

#define PROGRAM "operf"
#define UPKEEP_PATIENCE OP_MINUTE

enum {
	DEFAULT_FREQUENCY = 4000,
	/* With fewer samples than this for each task started, the missed ones show. */
	SAMPLES_PER_TASK = 20,
};

enum { OPTION_TRACE = OP_OPTION_OWN + 0x20, OPTION_TRACE_ALL };

struct arguments {
	const char *session_dir;
	uint64_t pid;
	bool is_system_wide;
	bool appends;
	bool has_callgraph;
	bool traces_all;
	/* The lists of --trace, each after a comma. */
	struct op_buffer traced;
	unsigned separate;
	struct op_buffer words;
	struct op_settings settings;
	const char **command;
};

static int take_option(void *context, int option, const char *argument, struct op_error *error)
{
	struct arguments *arguments = context;

	if (option == 'd')
		arguments->session_dir = argument;
	if (option == 'p' &&
	    (!op_parse_number(argument, INT_MAX, &arguments->pid) || !arguments->pid))
		return op_fail(error, -EINVAL, "--pid: '%s' is not a process id", argument);
	if (option == OPTION_TRACE)
		op_buffer_printf(&arguments->traced, ",%s", argument);
	arguments->traces_all |= option == OPTION_TRACE_ALL;
	arguments->is_system_wide |= option == 's';
	arguments->appends |= option == 'a';
	arguments->has_callgraph |= option == 'g';
	arguments->separate |= option == 't'   ? OP_SEPARATE_THREAD
			       : option == 'c' ? OP_SEPARATE_CPU
					       : 0;
	op_settings_take(option, argument, &arguments->words);
	return op_retired_take(option, argument, op_terminal_warner(PROGRAM), error) < 0 ? -EINVAL
											 : 0;
}

static int make_settings(struct arguments *arguments, struct op_error *error)
{
	struct op_settings *settings = &arguments->settings;

	op_settings_init(settings);
	settings->frequency = DEFAULT_FREQUENCY;
	settings->depth = arguments->has_callgraph ? OP_MAX_DEPTH : 0;
	settings->separate = OP_SEPARATE_LIB | OP_SEPARATE_KERNEL;
	settings->retention = (struct op_retention){ 0 };
	settings->max_memory = settings->max_cpu = 0;

	int err = op_settings_apply(settings, op_words_of(&arguments->words), error);

	if (err)
		return err;
	settings->separate |= arguments->separate;
	/* Without its stack, a wait says little. */
	if (settings->times_waits || op_settings_wait_event(settings) < settings->event_count)
		settings->depth = OP_MAX_DEPTH;
	/* Unlike the daemon's, this recording can be made again at a rate that works. */
	for (size_t i = 0; i < settings->event_count; i++)
		if (op_event_check_rate(&settings->events[i], settings->frequency, error))
			return -EINVAL;
	if (op_is_service_store(arguments->session_dir))
		return op_fail(error, -EINVAL,
			       "%s holds the service's history; choose another --session-dir",
			       arguments->session_dir);
	if (arguments->pid && (*arguments->command || arguments->is_system_wide))
		return op_fail(error, -EINVAL,
			       "--pid goes with neither a command nor --system-wide");
	if (!arguments->pid && !*arguments->command && !arguments->is_system_wide &&
	    !settings->cgroup[0])
		return op_fail(
			error, -EINVAL,
			"give a command, --pid, --cgroup or --system-wide; see operf --help");
	return 0;
}

/* Events on the tasks then miss nothing. On the CPUs they would copy every process's stacks, even
 * at the page faults that taking in those copies causes. */
static bool copies_at_each_occurrence(const struct op_settings *given)
{
	const struct op_settings settings = op_settings_in_force(given);

	for (const struct op_event *event = settings.events;
	     event < settings.events + settings.event_count; event++)
		if (event->period != 1 || op_event_is_wait(event) ||
		    (settings.unwinding != OP_UNWIND_TABLES && op_event_takes_program(event)))
			return false;
	return settings.depth && settings.unwinding != OP_UNWIND_FP && !settings.max_cpu;
}

/* A timer on a task starts from zero, so a task shorter than the period is never sampled. A timer
 * on a CPU catches every task by its share, and we keep the ones that we want. */
static struct opd_target choose_target(const struct arguments *arguments, pid_t child)
{
	bool is_wide = arguments->is_system_wide || arguments->settings.cgroup[0];

	if (is_wide)
		return (struct opd_target){ .pid = (uint32_t)arguments->pid };
	return (struct opd_target){
		.pid = child ? (uint32_t)child : (uint32_t)arguments->pid,
		.is_command = child != 0,
		.per_task = !op_may_watch_cpus() ||
			    (child && copies_at_each_occurrence(&arguments->settings)),
	};
}

/* Returns whether any event had to give up the kernel. */
static bool leave_out_kernel(struct op_settings *settings)
{
	bool any = false;

	for (size_t i = 0; i < settings->event_count; i++) {
		struct op_event *event = &settings->events[i];

		if (event->in_kernel && event->in_user) {
			event->in_kernel = false;
			any = true;
		}
	}
	return any;
}

static void print_summary(const struct opd_recording *recording, struct opd_target target,
			  const char *session_dir, struct opd_log *log)
{
	struct opd_recorder_status status = opd_recording_status(recording);
	uint64_t stored = status.stats.of[ODB_STORED];

	if (target.per_task && status.forks * SAMPLES_PER_TASK > stored && !op_may_watch_cpus())
		opd_log_warn(
			log,
			"%" PRIu64 " short-lived processes or threads may have less than their "
			"share, since each has its own timer; run as root or with CAP_PERFMON, "
			"or set the sysctl kernel.perf_event_paranoid to 0",
			status.forks);
	op_text_say(stderr, PROGRAM, "Profiling done: %" PRIu64 " samples in %s", stored,
		    session_dir);
}

OP_DEFINE_CLEANUP(struct odb_store, odb_store_close)
OP_DEFINE_CLEANUP(struct opd_recording, opd_recording_destroy)
OP_DEFINE_CLEANUP(struct opd_upkeep, opd_upkeep_destroy)

static int attach(struct opd_recording *recording, struct odb_store *store,
		  const struct op_settings *settings, struct opd_log *log,
		  struct opd_upkeep **upkeep, struct op_error *error)
{
	int err = op_retention_is_set(&settings->retention)
			  ? opd_upkeep_create(store, settings, log, upkeep)
			  : 0;

	if (err)
		return op_fail_system(error, err, "cannot set up the store's upkeep");
	return opd_recording_attach(recording, store, *upkeep ? opd_upkeep_vault(*upkeep) : NULL,
				    false, error);
}

/* Copies of stacks pass through memory at hundreds of megabytes a second. Handing that back to the
 * kernel and faulting it in again would cost as much as copying them. */
static void keep_freed_memory(void)
{
	enum { LARGEST_BLOCK = 32 << 20 };

	/* The heaps of other arenas are unmapped as soon as they are empty. */
	mallopt(M_ARENA_MAX, 1);
	mallopt(M_MMAP_THRESHOLD, LARGEST_BLOCK);
	mallopt(M_TRIM_THRESHOLD, 4 * LARGEST_BLOCK);
}

/* Returns the command's status, or -errno. */
static int record(struct arguments *arguments, struct op_error *error)
{
	struct op_settings *settings = &arguments->settings;
	struct opd_log log = { .program = PROGRAM,
			       .terminal = stderr,
			       .verbose = settings->verbose };
	OP_AUTO(workload_free) struct workload workload = WORKLOAD_INIT;
	OP_AUTO(odb_store_closep) struct odb_store *store = NULL;
	OP_AUTO(opd_upkeep_destroyp) struct opd_upkeep *upkeep = NULL;
	OP_AUTO(opd_recording_destroyp) struct opd_recording *recording = NULL;
	int err = workload_prepare(&workload, arguments->command, (pid_t)arguments->pid, error);

	if (err)
		return err;

	struct opd_target target = choose_target(arguments, workload.child);
	bool lacks_kernel =
		target.per_task && !op_may_sample_kernel() && leave_out_kernel(settings);

	if (settings->depth && !settings->max_memory)
		keep_freed_memory();
	err = opd_recording_start(settings, target, &log, &recording, error);
	if (!err)
		err = odb_store_open(arguments->session_dir, opd_log_warner(&log), &store, error);
	if (!err)
		err = opd_recording_share(settings, store, error);
	if (!err)
		err = workload_launch(&workload, *arguments->command, error);
	if (err)
		return err;

	/* Only a run that has really started pushes the one before it aside. */
	int dropped = arguments->appends ? 0 : odb_store_retire(store, error);

	err = dropped < 0 ? dropped : attach(recording, store, settings, &log, &upkeep, error);
	if (err)
		return err;
	op_settings_warn_of_stand_ins(settings, opd_log_warner(&log));
	if (lacks_kernel)
		opd_log_warn(&log,
			     "time in the kernel is not sampled; that takes root, CAP_PERFMON "
			     "or the sysctl kernel.perf_event_paranoid at 1");
	if (!workload.child)
		op_text_say(stderr, PROGRAM,
			    "Profiler started; stop it with Ctrl-C or kill -INT %d", getpid());
	while (workload_wait(&workload, opd_recording_fd(recording))) {
		opd_recording_work(recording);
		if (upkeep)
			opd_upkeep_work(upkeep, opd_recording_status(recording).bytes);
	}
	err = opd_recording_finish(recording, error);
	if (err)
		return err;
	if (upkeep)
		opd_upkeep_catch_up(upkeep, UPKEEP_PATIENCE);
	opd_upkeep_destroy(OP_TAKE(upkeep));
	/* Only now, so that the files that this run has needed too are not copied again. */
	if (dropped)
		odb_store_prune(store);
	print_summary(recording, target, arguments->session_dir, &log);
	return workload_exit_status(&workload);
}

static int trace(struct arguments *arguments, struct op_error *error)
{
	struct trace_request request = {
		.functions = arguments->traced.size ? op_buffer_text(&arguments->traced) + 1 : NULL,
		.command = arguments->command,
		.session_dir = arguments->session_dir,
		.appends = arguments->appends,
		.settings = &arguments->settings,
		.words = op_words_of(&arguments->words),
	};

	if (request.functions && arguments->traces_all)
		return op_fail(error, -EINVAL, "choose one of --trace and --trace-all");
	if (!*arguments->command || arguments->is_system_wide)
		return op_fail(
			error, -EINVAL,
			"tracing needs a command, and goes with neither --pid nor --system-wide");
	return trace_command(&request, error);
}

int main(int argc, char **argv)
{
	struct poptOption settings[OP_SETTINGS_OPTIONS];
	struct poptOption retired[OP_RETIRED_OPTIONS];
	const struct poptOption table[] = {
		OP_VALUED("pid", 'p', 'p', "PID",
			  "sample this process and the children that it starts"),
		OP_FLAG("system-wide", 's', 's', "sample everything"),
		OP_VALUED("session-dir", 'd', 'd', "DIR",
			  "where the samples go (./" OP_LOCAL_SESSION_DIR ")"),
		OP_FLAG("append", 'a', 'a', "add to the current session"),
		OP_FLAG("callgraph", 'g', 'g', "record call stacks"),
		OP_VALUED("trace", 0, OPTION_TRACE, "FUNCTION,...",
			  "count and time the calls of these functions, in place of sampling"),
		OP_FLAG("trace-all", 0, OPTION_TRACE_ALL, "count every call, by single-stepping"),
		OP_FLAG("separate-thread", 't', 't', "keep threads apart"),
		OP_FLAG("separate-cpu", 'c', 'c', "keep CPUs apart"),
		{ NULL, 'h', POPT_ARGFLAG_DOC_HIDDEN, NULL, OP_OPTION_HELP, NULL, NULL },
		{ NULL, 'u', POPT_ARGFLAG_DOC_HIDDEN, NULL, OP_OPTION_USAGE, NULL, NULL },
		OP_GROUP(settings, "Settings:"),
		OP_GROUP(retired, "For OProfile's scripts:"),
		POPT_TABLEEND,
	};
	struct arguments arguments = { .session_dir = "./" OP_LOCAL_SESSION_DIR };
	struct op_command command = { PROGRAM,	   "[OPTION...] [COMMAND [ARGUMENT...]]",
				      table,	   OP_OPERANDS_ARE_COMMAND,
				      take_option, &arguments };
	OP_AUTO(op_options_free) struct op_options options = { 0 };
	struct op_error error;

	opd_parser_serve_if_asked(argv);
	op_settings_options(settings, true);
	op_retired_options(retired, OP_OF_OPERF);

	int result = op_options_parse(&command, argc, argv, stdout, &options, &error);

	arguments.command = options.operands;
	if (!result && !options.answered)
		result = make_settings(&arguments, &error);
	if (!result && !options.answered)
		result = (arguments.traced.size || arguments.traces_all ? trace : record)(
			&arguments, &error);
	op_buffer_free(&arguments.words);
	op_buffer_free(&arguments.traced);
	return op_exit_status(PROGRAM, result, &error);
}
