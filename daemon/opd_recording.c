#include "daemon/opd_recording.h"

#include <inttypes.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "daemon/opd_governor.h"
#include "daemon/opd_keeper.h"
#include "daemon/opd_machine.h"
#include "daemon/opd_source.h"
#include "daemon/opd_vmlinux.h"
#include "libop/base/cleanup.h"
#include "libop/base/clock.h"
#include "libop/base/parse.h"
#include "libop/base/text.h"

#define DUMP_STEP (200 * OP_MILLISECOND)
#define LOSS_LOG_INTERVAL (10 * OP_SECOND)
#define STATISTICS_INTERVAL (600 * OP_SECOND)

/* A mapping is looked at within a few samples of it, and a JIT's code is timed to a few more. */
#define SHORTEST_GLANCE (5 * OP_MILLISECOND)
#define SHORTEST_JIT_TICK (2 * OP_MILLISECOND)
#define LONGEST_JIT_TICK (250 * OP_MILLISECOND)
enum { SAMPLES_PER_GLANCE = 5, SAMPLES_PER_JIT_TICK = 16 };

enum { MOST_SLOWDOWN = 1 << 16 };

_Static_assert((int)OP_MAX_EVENTS <= (int)ODB_MAX_COUNTERS, "every event gets a table");

struct opd_recording {
	struct op_settings settings;
	struct opd_target target;
	struct opd_log *log;
	const struct odb_store *store;
	struct opd_source *source;
	struct opd_recorder *recorder;
	struct op_sink sink;
	struct opd_familiar familiar;
	/* The recorder has had everything from before this. */
	uint64_t now;
	/* The recorder has no open slice. */
	bool is_sealed;
	struct opd_governor governor;
	/* The time of a change of rate that the recorder has yet to reach, or UINT64_MAX. */
	uint64_t rate_changed_at;
	struct odb_stats logged;
	bool has_untimed_waits;
	uint64_t losses_logged_at;
	uint64_t statistics_logged_at;
};

/* The time between two samples of a busy CPU at the highest rate; 0 if there is no telling. */
static uint64_t shortest_interval(const struct op_settings *settings)
{
	uint64_t shortest = OP_SECOND;

	for (const struct op_event *event = settings->events;
	     event < settings->events + settings->event_count; event++)
		shortest = MIN(shortest, !event->period ? OP_SECOND / settings->frequency
					 : op_event_is_clock(event) ? event->period
								    : 0);
	return shortest;
}

static uint64_t glance_for(const struct op_settings *settings, uint32_t slowdown)
{
	/* A command line goes with its process. */
	if (settings->records_cmdline)
		return SHORTEST_GLANCE * slowdown;
	return MAX(SAMPLES_PER_GLANCE * shortest_interval(settings) * slowdown, SHORTEST_GLANCE);
}

/* A busy CPU is sampled at least once a second. */
static uint32_t most_slowdown(const struct op_settings *settings)
{
	uint64_t most = MOST_SLOWDOWN;

	for (const struct op_event *event = settings->events;
	     event < settings->events + settings->event_count; event++)
		most = MIN(most, !event->period		    ? settings->frequency
				 : op_event_is_clock(event) ? OP_SECOND / event->period
							    : INT64_MAX / event->period);
	return (uint32_t)most;
}

static struct opd_effort effort_so_far(const struct opd_recording *recording)
{
	return (struct opd_effort){
		.time = op_now(),
		.cpu_time = op_clock(CLOCK_PROCESS_CPUTIME_ID),
		.path_time =
			op_clock(CLOCK_THREAD_CPUTIME_ID) + opd_source_cpu_time(recording->source),
		.samples = opd_recording_status(recording).stats.of[ODB_RECEIVED],
	};
}

int opd_recording_check(const struct op_settings *settings, struct op_error *error)
{
	uint32_t group;
	int err = op_settings_group(settings, &group, error);

	return err || !settings->vmlinux[0] ? err : opd_vmlinux_check(settings->vmlinux, error);
}

int opd_recording_share(const struct op_settings *settings, struct odb_store *store,
			struct op_error *error)
{
	uint32_t group;
	int err = op_settings_group(settings, &group, error);

	if (!err && group != ODB_NO_GROUP)
		umask(S_IWGRP | S_IRWXO);
	return err ? err : odb_store_share(store, group, error);
}

OP_DEFINE_CLEANUP(struct opd_recording, opd_recording_destroy)

int opd_recording_start(const struct op_settings *settings, struct opd_target target,
			struct opd_log *log, struct opd_recording **ret, struct op_error *error)
{
	OP_AUTO(opd_recording_destroyp)
	struct opd_recording *recording = calloc(1, sizeof(*recording));

	if (!recording)
		return op_fail_memory(error);
	recording->settings = op_settings_in_force(settings);
	settings = &recording->settings;
	recording->target = target;
	recording->log = log;
	recording->rate_changed_at = UINT64_MAX;
	recording->governor.slowdown = 1;
	recording->governor.limit = (double)settings->max_cpu / OP_MILLION;
	recording->governor.most_slowdown = most_slowdown(settings);
	/* The copies that a task's children inherit keep their period. */
	if (settings->max_cpu && target.per_task)
		return op_fail(error, -EINVAL,
			       "--max-cpu needs the right to sample whole CPUs; run as root");

	int err = opd_recording_check(settings, error);

	if (!err)
		err = opd_source_open(settings, target, &recording->source, error);
	if (!err && settings->excluded_cgroups[0])
		err = opd_hierarchy_check(&opd_source_rings(recording->source)->hierarchy, error);
	recording->now = recording->statistics_logged_at = op_now();
	/* A command line is gone with its process, however familiar the program. */
	if (!err)
		err = opd_source_start(recording->source,
				       settings->records_cmdline ? NULL : &recording->familiar,
				       glance_for(settings, 1), log, error);
	if (!err)
		*ret = OP_TAKE(recording);
	return err;
}

static struct odb_event describe_event(const struct op_event *event, uint64_t frequency,
				       uint32_t depth, const struct perf_event_attr *attr)
{
	struct odb_event stored = {
		.period = attr->freq || op_event_is_wait(event) ? 0 : attr->sample_period,
		.frequency = event->period ? 0 : frequency,
		.unit_mask = event->unit_mask,
		.flags = (event->in_kernel ? ODB_EVENT_IN_KERNEL : 0U) |
			 (event->in_user ? ODB_EVENT_IN_USER : 0U) |
			 (op_event_is_clock(event) ? ODB_EVENT_IS_TIME : 0U) |
			 (op_event_is_wait(event) ? ODB_EVENT_IS_WAIT : 0U),
		.depth = depth,
	};

	op_text_fill(stored.name, sizeof(stored.name), event->name);
	return stored;
}

/* The events at the rate in force, for the store and for the log. */
static void describe_events(const struct opd_recording *recording, struct odb_event *events,
			    struct op_buffer *text)
{
	const struct op_settings *settings = &recording->settings;
	const struct opd_rings *rings = opd_source_rings(recording->source);
	uint32_t slowdown = recording->governor.slowdown;
	uint32_t depth = rings->stacking.method == OP_UNWIND_FP ? rings->stacking.chain_depth
								: (uint32_t)settings->depth;

	for (size_t i = 0; i < settings->event_count; i++) {
		events[i] = describe_event(&settings->events[i], settings->frequency / slowdown,
					   depth, &rings->attrs[i]);
		op_buffer_printf(text, "%s", i ? ", " : "");
		op_event_describe_rate(&settings->events[i], settings->frequency, slowdown, text);
	}
}

int opd_recording_attach(struct opd_recording *recording, struct odb_store *store,
			 struct opd_vault *vault, bool is_sequel, struct op_error *error)
{
	const struct op_settings *settings = &recording->settings;
	const struct opd_rings *rings = opd_source_rings(recording->source);
	OP_AUTO(op_buffer_free) struct op_buffer names = { 0 };
	OP_AUTO(op_freep) struct op_extras *extras = calloc(settings->event_count, sizeof(*extras));
	struct odb_event events[OP_MAX_EVENTS];
	struct opd_recorder_options options = {
		.store = store,
		.vault = vault,
		.log = recording->log,
		.events = events,
		.event_count = settings->event_count,
		.extras = extras,
		.machine = opd_machine_info(),
		.start = recording->now,
		.sampling_start = opd_source_sampling_start(recording->source),
		.slice = settings->slice,
		.separate = settings->separate,
		.images = settings->images,
		.excluded_cgroups = settings->excluded_cgroups,
		.hierarchy = &rings->hierarchy,
		.records_cmdline = settings->records_cmdline,
		.chain_depth_with_tables =
			rings->stacking.method == OP_UNWIND_FP ? 0 : rings->stacking.chain_depth,
		.has_reports = rings->stacking.bpf,
		.bpf = rings->stacking.bpf,
		.scheduler = rings->stacking.scheduler,
		.max_memory = settings->max_memory,
		.max_disk = settings->retention.max_disk,
		.vmlinux = settings->vmlinux[0] ? settings->vmlinux : NULL,
		.jit_tick = MIN(
			MAX(SAMPLES_PER_JIT_TICK * shortest_interval(settings), SHORTEST_JIT_TICK),
			LONGEST_JIT_TICK),
		.familiar = &recording->familiar,
		.follow_pid = recording->target.pid,
		.is_sequel = is_sequel,
	};

	if (!extras)
		return op_fail_memory(error);
	for (size_t i = 0; i < settings->event_count; i++)
		if (settings->events[i].extras)
			extras[i] = op_extras_here(&rings->attrs[i], settings->events[i].name);
	options.machine.cpu_count = rings->cpu_count;
	describe_events(recording, events, &names);

	int err = opd_recorder_create(&options, &recording->recorder, error);

	if (err)
		return err;
	opd_governor_start(&recording->governor, effort_so_far(recording));
	recording->store = store;
	recording->sink = opd_recorder_sink(recording->recorder);
	opd_log_note(recording->log, "sampling %s on %u CPUs", op_buffer_text(&names),
		     rings->cpu_count);
	op_settings_warn_of_extras(settings, opd_log_warner(recording->log));
	if (rings->stacking.fallback.message[0])
		opd_log_note(recording->log, "unwinding with %s: %s",
			     op_unwinding_name(rings->stacking.method),
			     rings->stacking.fallback.message);
	return 0;
}

void opd_recording_destroy(struct opd_recording *recording)
{
	if (!recording)
		return;
	opd_source_close(recording->source);
	opd_recorder_destroy(recording->recorder);
	free(recording);
}

bool opd_recording_is_outdated(const struct opd_recording *recording)
{
	struct op_error ignored;

	if (!opd_rings_have_lost_cgroup(opd_source_rings(recording->source)))
		return false;

	OP_AUTO(op_closep) int fd = opd_open_cgroup(recording->settings.cgroup, &ignored);

	return fd >= 0;
}

int opd_recording_fd(const struct opd_recording *recording)
{
	return opd_source_fd(recording->source);
}

void opd_recording_log_statistics(struct opd_recording *recording)
{
	OP_AUTO(op_buffer_free) struct op_buffer text = { 0 };
	struct opd_recorder_status status = opd_recording_status(recording);

	odb_stats_describe(&status.stats, &text);
	opd_log_note(recording->log, "samples: %s; tracking %zu processes, %zu images, %zu sfiles",
		     op_buffer_text(&text), status.processes, status.images, status.sfiles);
	recording->statistics_logged_at = recording->now;
}

static void log_losses(struct opd_recording *recording)
{
	struct odb_stats stats = opd_recording_status(recording).stats;
	const uint64_t *before = recording->logged.of;
	const struct opd_bpf_waiting *waiting = opd_source_rings(recording->source)->waiting;

	for (enum odb_stat loss = ODB_FIRST_LOSS; loss < ODB_FIRST_NOTE; loss++) {
		if (stats.of[loss] == before[loss])
			continue;
		opd_log_warn(recording->log, "lost %" PRIu64 " samples: %s",
			     stats.of[loss] - before[loss], odb_loss_advice(loss));
		recording->losses_logged_at = recording->now;
	}
	/* Once; the statistics have the count. */
	if (stats.of[ODB_THROTTLES] && !before[ODB_THROTTLES])
		opd_log_warn(recording->log, ODB_THROTTLE_ADVICE);
	if (waiting && waiting->untimed && !recording->has_untimed_waits) {
		opd_log_warn(recording->log,
			     "more than %d threads; the waits of the others are not timed",
			     OPD_BPF_MOST_THREADS);
		recording->has_untimed_waits = true;
	}
	recording->logged = stats;
}

static void govern(struct opd_recording *recording)
{
	struct opd_governor *governor = &recording->governor;
	uint32_t before = governor->slowdown;

	if (!recording->settings.max_cpu || recording->rate_changed_at != UINT64_MAX ||
	    !opd_governor_is_due(governor, op_now()))
		return;
	if (!opd_governor_judge(governor, effort_so_far(recording),
				opd_source_rings(recording->source)->cpu_count))
		return;

	int err = opd_source_change_rate(recording->source, governor->slowdown,
					 glance_for(&recording->settings, governor->slowdown),
					 &recording->rate_changed_at);

	if (err) {
		governor->slowdown = before;
		opd_log_warn(recording->log, "cannot change the rate for --max-cpu: %s",
			     strerror(-err));
	}
}

static void adopt_rate(struct opd_recording *recording)
{
	const struct opd_governor *governor = &recording->governor;
	OP_AUTO(op_buffer_free) struct op_buffer rates = { 0 };
	struct odb_event events[OP_MAX_EVENTS];
	bool is_over = governor->cause > governor->limit;

	describe_events(recording, events, &rates);
	opd_source_adopt_rate(recording->source);
	opd_recorder_change_rate(recording->recorder, events, governor->slowdown > 1);
	recording->rate_changed_at = UINT64_MAX;
	(is_over ? opd_log_warn : opd_log_note)(
		recording->log,
		"recording took %.2g%% of the machine, %s --max-cpu=%g; now sampling %s",
		100 * governor->cause, is_over ? "more than" : "well within", 100 * governor->limit,
		op_buffer_text(&rates));
}

/* Feed the recorder up to @until, stopping at the end of each slice and at a change of rate. */
static void feed(struct opd_recording *recording, uint64_t until)
{
	if (recording->is_sealed)
		opd_recorder_advance(recording->recorder, recording->now);
	recording->is_sealed = false;
	while (recording->now < until) {
		odb_store_await_thaw(recording->store);
		recording->now = MIN(MIN(until, recording->rate_changed_at),
				     opd_recorder_deadline(recording->recorder));
		opd_source_release(recording->source, recording->now, &recording->sink);
		opd_recorder_advance(recording->recorder, recording->now);
		if (recording->now == recording->rate_changed_at)
			adopt_rate(recording);
	}
	opd_source_set_pace(recording->source, opd_recorder_pace(recording->recorder));
	if (recording->now >= recording->losses_logged_at + LOSS_LOG_INTERVAL)
		log_losses(recording);
	if (recording->now >= recording->statistics_logged_at + STATISTICS_INTERVAL)
		opd_recording_log_statistics(recording);
	if (recording->log->verbose)
		opd_log_flush(recording->log);
}

static void take_turn(struct opd_recording *recording)
{
	uint64_t until = opd_source_collect(recording->source, &recording->sink);
	uint64_t horizon = opd_recorder_horizon(recording->recorder, until);

	feed(recording, MIN(until, horizon));
}

void opd_recording_work(struct opd_recording *recording)
{
	take_turn(recording);
	govern(recording);
}

static void catch_up(struct opd_recording *recording, bool is_the_end)
{
	uint64_t deadline = op_now() + OPD_KEEPER_PATIENCE;
	uint64_t until = opd_source_collect_all(recording->source, &recording->sink);

	for (uint64_t seen = until; opd_recorder_horizon(recording->recorder, seen) < until;)
		seen = opd_source_collect_all(recording->source, &recording->sink);
	feed(recording, until);
	opd_recorder_catch_up(recording->recorder, is_the_end);
	/* Samples keep coming while the keeper reads a large or slow file. */
	while (!opd_recorder_identify(recording->recorder, DUMP_STEP) && op_now() < deadline)
		take_turn(recording);
}

int opd_recording_dump(struct opd_recording *recording, struct op_error *error)
{
	catch_up(recording, false);
	return opd_recorder_check(recording->recorder, error);
}

static int seal(struct opd_recording *recording, bool is_the_end, struct op_error *error)
{
	catch_up(recording, is_the_end);
	recording->is_sealed = true;
	return opd_recorder_seal(recording->recorder, error);
}

int opd_recording_seal(struct opd_recording *recording, struct op_error *error)
{
	return seal(recording, false, error);
}

int opd_recording_prune(struct opd_recording *recording)
{
	return opd_recorder_prune(recording->recorder);
}

int opd_recording_finish(struct opd_recording *recording, struct op_error *error)
{
	opd_source_stop(recording->source);

	int err = seal(recording, true, error);

	log_losses(recording);
	opd_recording_log_statistics(recording);
	return err;
}

struct opd_recorder_status opd_recording_status(const struct opd_recording *recording)
{
	return opd_recorder_status(recording->recorder);
}

enum op_unwinding opd_recording_unwinding(const struct opd_recording *recording)
{
	return opd_source_rings(recording->source)->stacking.method;
}

uint32_t opd_recording_slowdown(const struct opd_recording *recording)
{
	return recording->governor.slowdown;
}

size_t opd_recording_kernel_bytes(const struct opd_recording *recording)
{
	const struct opd_bpf *bpf = opd_source_rings(recording->source)->stacking.bpf;

	return bpf ? opd_bpf_fixed_bytes(bpf) + opd_recording_status(recording).shelved_bytes : 0;
}
