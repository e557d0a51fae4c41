#include "daemon/opd_source.h"

#include <fcntl.h>
#include <string.h>
#include <sys/param.h>

#include "daemon/opd_drain.h"
#include "daemon/opd_hotplug.h"
#include "daemon/opd_scan.h"
#include "libop/base/cleanup.h"
#include "libop/base/clock.h"

/* A record is stamped before it is written, and its CPU may be held up in between. */
#define WRITE_DELAY (20 * OP_MILLISECOND)
#define SCAN_INTERVAL OP_SECOND
#define MODULES_INTERVAL (100 * OP_MILLISECOND)
#define DROPS_INTERVAL (10 * OP_SECOND)

/* What we have made of one ring's count of dropped records. */
struct drops {
	uint64_t counted;
	uint64_t for_want_of_room;
	bool was_full;
};

struct opd_source {
	struct opd_target target;
	struct opd_rings rings;
	size_t event_count;
	/* Each event's period or frequency, as the settings have it. */
	uint64_t full_rates[OP_MAX_EVENTS];
	uint32_t slowdown;
	struct opd_drain *drain;
	/* NULL while the events are off, and for those on tasks, which outlive a CPU. */
	struct opd_hotplug *hotplug;
	struct op_order *order;
	int proc_fd;
	struct opd_findings findings;
	struct opd_locks locks;
	struct opd_modules modules;
	uint64_t sampling_start;
	uint64_t processes_scanned_at;
	bool needs_scan;
	/* We had no descriptor to spare when we last tried. */
	bool is_starved;
	/* The first gap that waits for its scan, or UINT64_MAX. Nothing later is released. */
	uint64_t gap_time;
	/* The first gap that has not been previewed, or UINT64_MAX. */
	uint64_t new_gap_time;
	/* By ring. */
	struct drops *drops;
	uint64_t drops_read_at;
	/* The last batch's, and how far that could be released. */
	uint64_t complete_until;
	uint64_t ready_until;
};

static int create_order(struct opd_source *source)
{
	size_t count = source->rings.all.count;
	OP_AUTO(op_freep) struct op_stream *streams = calloc(count, sizeof(*streams));

	if (!streams)
		return -ENOMEM;
	for (size_t i = 0; i < count; i++)
		streams[i] = source->rings.all.items[i].stream;
	return op_order_create(streams, count, &source->order);
}

OP_DEFINE_CLEANUP(struct opd_source, opd_source_close)

int opd_source_open(const struct op_settings *settings, struct opd_target target,
		    struct opd_source **ret, struct op_error *error)
{
	OP_AUTO(opd_source_closep) struct opd_source *source = calloc(1, sizeof(*source));

	if (!source)
		return op_fail_memory(error);
	source->target = target;
	source->findings.locks = &source->locks;
	source->gap_time = source->new_gap_time = UINT64_MAX;
	source->proc_fd = open("/proc", O_PATH | O_DIRECTORY | O_CLOEXEC);
	if (source->proc_fd < 0)
		return op_fail_system(error, op_errno(), "cannot open /proc");

	int err = opd_rings_open(&source->rings, settings, target, error);

	if (err)
		return err;
	source->event_count = settings->event_count;
	source->slowdown = 1;
	source->findings.with_regions = source->rings.has_regions;
	source->findings.with_cgroups = opd_hierarchy_needs_moves(&source->rings.hierarchy);
	for (size_t i = 0; i < source->event_count; i++)
		source->full_rates[i] = source->rings.attrs[i].sample_period;
	source->drops = calloc(source->rings.all.count, sizeof(*source->drops));
	if (!source->drops || create_order(source))
		return op_fail_memory(error);
	*ret = OP_TAKE(source);
	return 0;
}

void opd_source_close(struct opd_source *source)
{
	if (!source)
		return;
	opd_hotplug_destroy(source->hotplug);
	opd_drain_destroy(source->drain);
	op_order_destroy(source->order);
	opd_rings_close(&source->rings);
	opd_findings_free(&source->findings);
	opd_locks_free(&source->locks);
	op_array_free(&source->modules.loaded);
	op_closep(&source->proc_fd);
	free(source->drops);
	free(source);
}

const struct opd_rings *opd_source_rings(const struct opd_source *source)
{
	return &source->rings;
}

static int scan_bpf(struct opd_source *source)
{
	/* A task's events do not hear of the programs that other tasks load and unload. */
	return source->target.per_task ? opd_scan_bpf_never(&source->findings)
				       : opd_scan_bpf(&source->findings);
}

int opd_source_start(struct opd_source *source, const struct opd_familiar *familiar,
		     uint64_t glance, struct opd_log *log, struct op_error *error)
{
	/* Events on a command's own task turn themselves on at its exec. */
	bool is_automatic = source->target.per_task && source->target.is_command;
	int err = opd_drain_start(&source->rings, familiar, glance, &source->drain);

	if (!err && !source->target.per_task)
		err = opd_hotplug_create(&source->rings, source->drain, log, &source->hotplug);
	if (err)
		return op_fail_system(error, err, "cannot start draining the rings");

	/* Side records first, so that nothing escapes both them and the scan; samples last, so that
	 * none comes before what explains it. */
	if (!is_automatic)
		opd_rings_switch(&source->rings, true, true);
	err = opd_scan_kernel(&source->findings, source->proc_fd);
	if (!err)
		err = opd_scan_modules(&source->findings, source->proc_fd, &source->modules);
	if (!err)
		err = scan_bpf(source);
	if (!err && !source->target.is_command)
		err = opd_scan_processes(&source->findings, source->proc_fd, source->target.pid);
	if (err)
		return op_fail_system(error, err, "cannot scan /proc");
	source->sampling_start = op_now();
	if (!is_automatic)
		opd_rings_switch(&source->rings, false, true);
	return 0;
}

uint64_t opd_source_sampling_start(const struct opd_source *source)
{
	return source->sampling_start;
}

void opd_source_set_pace(struct opd_source *source, uint64_t interval)
{
	opd_drain_set_pace(source->drain, interval);
}

static int set_rates(struct opd_source *source, uint32_t slowdown)
{
	int err = 0;

	for (uint32_t i = 0; i < source->event_count && !err; i++)
		err = opd_rings_set_rate(&source->rings, i,
					 source->rings.attrs[i].freq
						 ? source->full_rates[i] / slowdown
						 : source->full_rates[i] * slowdown);
	return err;
}

/* A sample does not carry its period, so its time has to tell: none is taken around the change. */
int opd_source_change_rate(struct opd_source *source, uint32_t slowdown, uint64_t glance,
			   uint64_t *ret)
{
	opd_rings_switch(&source->rings, false, false);

	int err = set_rates(source, slowdown);

	if (err) {
		set_rates(source, source->slowdown);
	} else {
		source->slowdown = slowdown;
		opd_drain_set_glance(source->drain, glance);
		*ret = op_now();
	}
	opd_rings_switch(&source->rings, false, true);
	return err;
}

void opd_source_adopt_rate(struct opd_source *source)
{
	for (size_t i = 0; i < source->rings.all.count; i++) {
		struct op_stream *stream = &source->rings.all.items[i].stream;

		if (!stream->period)
			continue;
		stream->period = source->rings.attrs[stream->counter].sample_period;
		op_order_set_period(source->order, i, stream->period);
	}
}

uint64_t opd_source_cpu_time(const struct opd_source *source)
{
	return opd_drain_cpu_time(source->drain);
}

int opd_source_fd(const struct opd_source *source)
{
	return opd_drain_fd(source->drain);
}

static void note_gap(struct opd_source *source, uint64_t time)
{
	opd_scan_bpf_retract(&source->findings, time);
	opd_findings_add(&source->findings,
			 (struct op_record){ .type = OP_RECORD_GAP, .time = time });
	source->gap_time = MIN(source->gap_time, time);
	source->new_gap_time = MIN(source->new_gap_time, time);
	source->needs_scan = true;
}

/* After the records that came with the gap, and before those of its scan. */
static void preview_gap(struct opd_source *source, const struct op_sink *sink)
{
	struct op_record gap = { .type = OP_RECORD_GAP, .time = source->new_gap_time };

	if (gap.time != UINT64_MAX && sink->preview)
		sink->preview(sink->context, &gap);
	source->new_gap_time = UINT64_MAX;
}

/* Returns the time before which no CPU has run unwatched, but for the gaps that are noted. */
static uint64_t follow_cpus(struct opd_source *source, bool at_once)
{
	if (!source->hotplug)
		return UINT64_MAX;

	uint64_t unwatched_since = opd_hotplug_check(source->hotplug, at_once);

	if (unwatched_since != UINT64_MAX)
		note_gap(source, unwatched_since);
	return opd_hotplug_valid_until(source->hotplug);
}

void opd_source_stop(struct opd_source *source)
{
	follow_cpus(source, true);
	opd_hotplug_destroy(OP_TAKE(source->hotplug));
	opd_rings_switch(&source->rings, false, false);
	opd_rings_switch(&source->rings, true, false);
}

/* Files that were mapped while we could open nothing have no names until they are seen again. */
static void check_descriptors(struct opd_source *source)
{
	OP_AUTO(op_closep) int spare = fcntl(source->proc_fd, F_DUPFD_CLOEXEC, 0);

	source->needs_scan |= source->is_starved && spare >= 0;
	source->is_starved = spare < 0;
}

/* A scan that fails for lack of memory is tried again later. */
static void scan_again(struct opd_source *source, bool at_once)
{
	uint64_t now = op_now();

	if (source->needs_scan &&
	    (at_once || now - source->processes_scanned_at >= SCAN_INTERVAL)) {
		struct op_record gap = { .type = OP_RECORD_GAP,
					 .time = source->gap_time,
					 .gap.has_scan = true };

		if (gap.time != UINT64_MAX)
			opd_findings_add(&source->findings, gap);
		source->gap_time = UINT64_MAX;
		source->needs_scan = opd_scan_processes(&source->findings, source->proc_fd, 0) ||
				     scan_bpf(source);
		source->processes_scanned_at = op_now();
	}
	if (source->hotplug && source->modules.uevents &&
	    source->modules.uevents == opd_hotplug_uevents(source->hotplug) && !at_once)
		source->modules.valid_until =
			MAX(source->modules.valid_until, opd_hotplug_valid_until(source->hotplug));
	else if (at_once || now - source->modules.read_at >= MODULES_INTERVAL)
		opd_scan_modules(&source->findings, source->proc_fd, &source->modules);
}

/* A LOST record waits for the ring's next write, which on an idle CPU may never come, so we ask.
 * The answer also covers samples that the kernel skipped with room to spare: on Linux 7.3 a few in
 * ten thousand at 10 kHz. A drop is put down to the ring if that was full since we last asked. */
static void read_drops(struct opd_source *source, size_t number, const struct op_sink *sink)
{
	const struct opd_ring *ring = &source->rings.all.items[number];
	struct drops *drops = &source->drops[number];
	uint64_t total = MAX(opd_ring_lost(ring), drops->counted);
	struct op_record skipped = { .type = OP_RECORD_SKIPPED,
				     .counter = ring->stream.counter,
				     .lost = total - drops->counted };

	if (skipped.lost && !drops->was_full && opd_ring_is_side(ring))
		note_gap(source, op_now());
	if (drops->was_full || opd_ring_is_side(ring)) {
		drops->for_want_of_room += total - drops->counted;
		op_order_report_lost(source->order, number, drops->for_want_of_room, sink);
	} else if (skipped.lost) {
		sink->record(sink->context, &skipped);
	}
	drops->counted = total;
	drops->was_full = false;
}

static void read_turns(struct opd_source *source, const struct op_sink *sink)
{
	for (uint32_t i = 0; i < source->event_count; i++) {
		struct op_count times = opd_rings_take_turns(&source->rings, i);
		struct op_record turns = { .type = OP_RECORD_TURNS,
					   .counter = i,
					   .read = { .time_enabled = times.enabled,
						     .time_running = times.running } };

		if (times.enabled)
			sink->record(sink->context, &turns);
	}
}

static void take_chunks(struct opd_source *source, struct op_chunk *first,
			const struct op_sink *sink)
{
	for (struct op_chunk *chunk = first, *next; chunk; chunk = next) {
		next = chunk->next;
		source->drops[chunk->stream].was_full |= chunk->was_full;
		/* The kernel's LOST record comes only after the loss is over. */
		if (chunk->was_full && opd_ring_is_side(&source->rings.all.items[chunk->stream]))
			note_gap(source, op_order_last_time(source->order, chunk) + 1);
		op_order_preview(source->order, chunk, sink);
		op_order_add(source->order, chunk);
	}
}

static uint64_t collect(struct opd_source *source, bool up_to_now, const struct op_sink *sink)
{
	struct opd_batch batch = opd_drain_take(source->drain, up_to_now);

	take_chunks(source, batch.chunks, sink);
	/* A glance brings previews, and nothing that could be released. */
	if (!up_to_now && batch.complete_until == source->complete_until && !source->needs_scan)
		return source->ready_until;
	source->complete_until = batch.complete_until;

	uint64_t watched_until = follow_cpus(source, up_to_now);
	bool reads_all =
		up_to_now || batch.complete_until >= source->drops_read_at + DROPS_INTERVAL;

	for (size_t i = 0; i < source->rings.all.count; i++)
		if (reads_all || source->drops[i].was_full)
			read_drops(source, i, sink);
	if (reads_all) {
		source->drops_read_at = batch.complete_until;
		read_turns(source, sink);
	}
	preview_gap(source, sink);
	check_descriptors(source);
	source->needs_scan |= opd_locks_take_release(&source->locks);
	scan_again(source, up_to_now);
	opd_findings_preview(&source->findings, sink);

	uint64_t scanned_until =
		MIN(MIN(source->gap_time, source->modules.valid_until), watched_until);

	source->ready_until =
		MIN(MAX(batch.complete_until, WRITE_DELAY) - WRITE_DELAY, scanned_until);
	return source->ready_until;
}

uint64_t opd_source_collect(struct opd_source *source, const struct op_sink *sink)
{
	return collect(source, false, sink);
}

uint64_t opd_source_collect_all(struct opd_source *source, const struct op_sink *sink)
{
	struct timespec written = op_to_timespec(op_now() + WRITE_DELAY);

	while (clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &written, NULL) == EINTR)
		continue;
	return collect(source, true, sink);
}

void opd_source_release(struct opd_source *source, uint64_t until, const struct op_sink *sink)
{
	for (uint64_t time; (time = opd_findings_next_time(&source->findings)) < until;) {
		op_order_release(source->order, time, sink);
		opd_findings_deliver_next(&source->findings, sink);
	}
	op_order_release(source->order, until, sink);
}
