#include "utils/operf/trace.h"

#include <inttypes.h>
#include <poll.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include "daemon/opd_keeper.h"
#include "daemon/opd_machine.h"
#include "daemon/opd_recording.h"
#include "libop/base/cleanup.h"
#include "libop/base/clock.h"
#include "libop/base/text.h"
#include "utils/operf/prober.h"
#include "utils/operf/stepper.h"
#include "utils/operf/workload.h"

#define PROGRAM "operf"
#define ADVANCE_INTERVAL (100 * OP_MILLISECOND)
/* For threads to come to a stop, from which they can be let go. */
#define TIME_TO_LEAVE (5 * OP_SECOND)

enum {
	FEED_INTERVAL_MS = 5,
	/* For each thread. The first holds some 75,000 hits of probes. */
	PROBE_RING_SIZE = 8 << 20,
	STEP_RING_SIZE = 64 << 10,
	LONGEST_PRELUDE = 16 << 20,
};

struct run {
	const struct trace_request *request;
	uint64_t start;
	bool has_dropped_session;
	struct opd_log log;
	struct workload workload;
	struct odb_store *store;
	struct opd_recorder *recorder;
	struct prober prober;
	struct tracer tracer;
	/* Readable when a thread has stopped. */
	int stops_fd;
	uint64_t fed_at;
	uint64_t advanced_at;
	uint64_t left_at;
};

static void run_free(struct run *run)
{
	struct tracee *tracee;

	/* A traced process cannot be reaped before its threads are. */
	for (size_t at = 0; (tracee = op_map_next(&run->tracer.tracees, &at));)
		kill((pid_t)tracee->pid, SIGKILL);
	if (run->tracer.tracees.count)
		run->workload.child = 0;
	tracer_free(&run->tracer);
	probe_plan_free(&run->prober.plan);
	opd_recorder_destroy(run->recorder);
	odb_store_close(run->store);
	workload_free(&run->workload);
	op_closep(&run->stops_fd);
}

static int check_settings(struct op_cursor words, struct op_error *error)
{
	static const char *const allowed[] = { "ring-size", "slice", "separate",
					       "image",	    "group", "verbose" };

	while (words.left) {
		const char *word = op_cursor_string(&words);
		size_t length = strcspn(word, "=");
		bool is_allowed = false;

		for (size_t i = 0; i < OP_COUNT_OF(allowed); i++)
			is_allowed |=
				strlen(allowed[i]) == length && !strncmp(word, allowed[i], length);
		if (!is_allowed)
			return op_fail(error, -EINVAL, "--%.*s does not go with tracing",
				       (int)length, word);
	}
	return 0;
}

static int choose_method(struct run *run, const struct trace_request *request,
			 struct op_error *error)
{
	int err = check_settings(request->words, error);

	if (!err && (request->settings->separate & OP_SEPARATE_CPU))
		return op_fail(error, -EINVAL,
			       "a call belongs to no CPU, so tracing cannot separate them");
	run->tracer.error = error;
	run->tracer.ring_size = request->functions ? PROBE_RING_SIZE : STEP_RING_SIZE;
	if (op_word_value(request->words, "ring-size") && request->settings->ring_size)
		run->tracer.ring_size = request->settings->ring_size;
	if (!err)
		err = op_event_check_clock(error);
	if (err || !request->functions)
		return err ? err : stepper_set_up(&run->tracer);
	run->prober.plan.warner = opd_log_warner(&run->log);
	err = probe_plan_add(&run->prober.plan, request->functions, error);
	return err ? err : prober_set_up(&run->prober, &run->tracer);
}

/* After the fork, so that the command inherits none of it. */
static int prepare_self(struct run *run, struct op_error *error)
{
	struct rlimit files;
	sigset_t stops;

	if (!getrlimit(RLIMIT_NOFILE, &files)) {
		files.rlim_cur = files.rlim_max;
		setrlimit(RLIMIT_NOFILE, &files);
	}
	sigemptyset(&stops);
	sigaddset(&stops, SIGCHLD);
	sigprocmask(SIG_BLOCK, &stops, NULL);
	run->stops_fd = signalfd(-1, &stops, SFD_CLOEXEC | SFD_NONBLOCK);
	return run->stops_fd < 0 ? op_fail_system(error, op_errno(), "cannot catch signals") : 0;
}

static int create_recorder(struct run *run, struct op_error *error)
{
	const struct trace_request *request = run->request;
	struct odb_event event = {
		.flags = ODB_EVENT_IS_CALLS | ODB_EVENT_IN_USER |
			 (request->functions ? ODB_EVENT_IS_TIME | ODB_EVENT_IN_KERNEL
					     : ODB_EVENT_COUNTS_INSTRUCTIONS),
		.depth = OP_MAX_DEPTH,
	};
	struct opd_recorder_options options = {
		.store = run->store,
		.log = &run->log,
		.events = &event,
		.event_count = 1,
		.machine = opd_machine_info(),
		.start = run->start,
		.slice = request->settings->slice,
		.separate = request->settings->separate,
		.images = request->settings->images,
		.jit_tick = ADVANCE_INTERVAL,
		.follow_pid = run->tracer.command,
	};

	op_text_fill(event.name, sizeof(event.name),
		     request->functions ? "calls" : "stepped-calls");
	options.machine.cpu_count = (uint32_t)sysconf(_SC_NPROCESSORS_ONLN);

	int err = opd_recorder_create(&options, &run->recorder, error);

	if (!err) {
		run->tracer.records = opd_recorder_sink(run->recorder);
		run->tracer.branches = opd_recorder_branch_sink(run->recorder);
	}
	return err;
}

/* Only a trace that has something to record pushes the session before it aside. */
static int start_recording(void *owner)
{
	struct run *run = owner;
	int dropped = run->request->appends ? 0 : odb_store_retire(run->store, run->tracer.error);

	run->has_dropped_session = dropped > 0;
	return dropped < 0 ? dropped : create_recorder(run, run->tracer.error);
}

static void await_stop(const struct run *run)
{
	struct signalfd_siginfo ignored;

	if (poll(&(struct pollfd){ run->stops_fd, POLLIN, 0 }, 1, FEED_INTERVAL_MS) > 0)
		TEMP_FAILURE_RETRY(read(run->stops_fd, &ignored, sizeof(ignored)));
}

/* Until the last descendant has ended. A signal after the command's own end lets the rest go. */
static int follow(struct run *run)
{
	for (;;) {
		int result = tracer_work(&run->tracer);
		uint64_t now = op_now();

		if (result < 0)
			return result == -ECHILD ? 0 : result;
		if (run->tracer.has_status)
			run->workload.child = 0;
		if (!result)
			await_stop(run);
		if (now < run->fed_at + FEED_INTERVAL_MS * OP_MILLISECOND)
			continue;
		run->fed_at = now;
		result = tracer_feed(&run->tracer);
		if (!result && run->tracer.prelude.size > LONGEST_PRELUDE)
			result = tracer_start(&run->tracer);
		if (result || (run->left_at && now > run->left_at + TIME_TO_LEAVE))
			return result;
		if (!run->left_at && !workload_take_signals(&run->workload)) {
			run->left_at = now;
			tracer_leave(&run->tracer);
		}
		if (run->recorder && now >= run->advanced_at + ADVANCE_INTERVAL) {
			opd_recorder_advance(run->recorder, now);
			run->advanced_at = now;
		}
	}
}

static int finish(struct run *run, const char *session_dir, struct op_error *error)
{
	opd_recorder_end_calls(run->recorder);
	opd_recorder_advance(run->recorder, op_now());
	opd_recorder_catch_up(run->recorder, true);
	opd_recorder_identify(run->recorder, OPD_KEEPER_PATIENCE);

	int err = opd_recorder_seal(run->recorder, error);
	struct odb_stats stats = opd_recorder_status(run->recorder).stats;

	if (stats.of[ODB_LOST_RING_FULL])
		opd_log_warn(&run->log,
			     "lost %" PRIu64 " calls and returns; raise --ring-size, or trace "
			     "functions that are called less often",
			     stats.of[ODB_LOST_RING_FULL]);
	if (stats.of[ODB_LOST_NO_TABLE])
		opd_log_warn(&run->log, "lost %" PRIu64 " calls: %s", stats.of[ODB_LOST_NO_TABLE],
			     odb_loss_advice(ODB_LOST_NO_TABLE));
	if (!err)
		op_text_say(stderr, PROGRAM, "Tracing done: %" PRIu64 " calls in %s",
			    stats.of[ODB_STORED], session_dir);
	return err;
}

int trace_command(const struct trace_request *request, struct op_error *error)
{
	OP_AUTO(run_free)
	struct run run = {
		.request = request,
		.start = op_now(),
		.tracer = { .on_start = start_recording, .owner = &run },
		.log = { .program = PROGRAM,
			 .terminal = stderr,
			 .verbose = request->settings->verbose },
		.workload = WORKLOAD_INIT,
		.stops_fd = -1,
	};
	int err = choose_method(&run, request, error);

	if (!err)
		err = workload_prepare(&run.workload, request->command, 0, error);
	if (!err)
		err = prepare_self(&run, error);
	if (!err)
		err = odb_store_open(request->session_dir, opd_log_warner(&run.log), &run.store,
				     error);
	if (!err)
		err = opd_recording_share(request->settings, run.store, error);
	if (!err)
		err = tracer_attach(&run.tracer, (uint32_t)run.workload.child);
	if (!err)
		err = workload_launch(&run.workload, *request->command, error);
	if (!err && !request->functions)
		err = tracer_start(&run.tracer);
	if (!err)
		err = follow(&run);
	/* What was traced before an error is kept. */
	if (run.recorder && err)
		finish(&run, request->session_dir, &(struct op_error){ 0 });
	else if (run.recorder)
		err = finish(&run, request->session_dir, error);
	if (!err && run.has_dropped_session)
		odb_store_prune(run.store);
	if (!err && request->functions)
		err = probe_plan_conclude(&run.prober.plan, error);
	return err ? err : workload_shell_status(run.tracer.status);
}
