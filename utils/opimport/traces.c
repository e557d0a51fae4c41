#include "utils/opimport/traces.h"

#include <inttypes.h>
#include <sys/param.h>

#include "libop/base/cleanup.h"
#include "libop/base/text.h"
#include "libop/control/settings.h"
#include "utils/opimport/spaces.h"

#define LARGEST_RECORDING (UINT64_C(2) << 30)

enum { TYPE_PT = 1, TYPE_BTS = 2, MOST_STREAMS = 4096 };

/* The words of an AUXTRACE_INFO, after its type. */
enum {
	INFO_PMU,
	INFO_TIME_SHIFT,
	INFO_TIME_FACTOR,
	INFO_TIME_ZERO,
	INFO_HAS_TIME_ZERO,
	INFO_BTS_SNAPSHOT = 5,
	INFO_TSC_BIT = 5,
	INFO_PT_SNAPSHOT = 8,
	INFO_MTC_BITS = 11,
	INFO_NUMERATOR,
	INFO_DENOMINATOR,
	INFO_NOMINAL_RATIO = 15,
	INFO_WORDS,
};

struct auxtrace {
	uint64_t size;
	uint64_t offset;
	uint64_t reference;
	uint32_t index;
	uint32_t tid;
	uint32_t cpu;
};

/* What one buffer of the kernel's held: a CPU's trace, or a thread's. */
struct stream {
	/* UINT32_MAX for a thread's. */
	uint32_t cpu;
	/* Whose it is just now; 0 if that is not known. */
	uint32_t tid;
	uint32_t index;
	struct op_buffer bytes;
	/* Where in those something is missing, and the kernel's offset of their end. */
	OP_ARRAY(size_t) seams;
	uint64_t end;
	/* How many of the pieces between those have been begun, and the last of them. */
	size_t pieces;
	struct op_pt *pt;
	uint64_t clock;
};

struct thread {
	uint32_t pid;
	uint64_t clock;
};

struct saved_item {
	size_t at;
	int event;
	uint64_t time;
};

struct traces {
	const struct op_data_facts *facts;
	uint32_t type;
	uint64_t info[INFO_WORDS];
	struct op_pt_timing timing;
	/* The trace's times can be compared with the records'. */
	bool is_timed;
	OP_ARRAY(struct stream) streams;
	struct op_buffer records;
	OP_ARRAY(struct saved_item) items;
	size_t next_item;
	struct op_map threads;
	struct spaces spaces;
	struct op_trace_code code;
	/* While a stream is decoded. The thread may be NULL. */
	struct stream *stream;
	struct thread *thread;
	struct op_branch_sink sink;
	uint64_t ownerless_branches;
	uint64_t gaps;
};

void traces_destroy(struct traces *traces)
{
	struct thread *thread;

	if (!traces)
		return;
	OP_FOR_EACH (stream, &traces->streams) {
		op_pt_destroy(stream->pt);
		op_buffer_free(&stream->bytes);
		op_array_free(&stream->seams);
	}
	op_array_free(&traces->streams);
	op_buffer_free(&traces->records);
	op_array_free(&traces->items);
	for (size_t at = 0; (thread = op_map_next(&traces->threads, &at));)
		free(thread);
	op_map_free(&traces->threads);
	spaces_free(&traces->spaces);
	free(traces);
}

static void take_info(struct traces *traces, struct op_cursor body)
{
	uint32_t start[2] = { 0 };

	op_cursor_copy(&body, start, sizeof(start));
	traces->type = start[0];
	op_cursor_copy(&body, traces->info, MIN(body.left, sizeof(traces->info)));
}

static int take_trace(struct traces *traces, struct op_cursor body, struct op_bytes payload)
{
	struct auxtrace head;
	struct stream *stream = NULL;

	op_cursor_copy(&body, &head, offsetof(struct auxtrace, cpu) + sizeof(head.cpu));
	if (body.failed || !payload.size)
		return 0;
	OP_FOR_EACH (known, &traces->streams)
		if (known->index == head.index)
			stream = known;
	if (!stream) {
		struct stream added = { head.cpu, head.cpu == UINT32_MAX ? head.tid : 0, head.index,
					.end = head.offset };

		if (traces->streams.count == MOST_STREAMS)
			return -E2BIG;
		if (!op_array_push(&traces->streams, added))
			return -ENOMEM;
		stream = &traces->streams.items[traces->streams.count - 1];
	}

	/* perf pads each part to whole words. */
	uint64_t padding = stream->end - head.offset;

	if (padding < sizeof(uint64_t) && padding < payload.size && padding <= stream->bytes.size)
		stream->bytes.size -= padding;
	else if (!op_array_push(&stream->seams, stream->bytes.size))
		return -ENOMEM;
	op_buffer_add(&stream->bytes, payload.data, payload.size);
	stream->end = head.offset + payload.size;
	return stream->bytes.failed ? -ENOMEM : 0;
}

static int save_item(struct traces *traces, const struct op_data_item *item)
{
	const struct perf_event_header *header = item->header;
	struct op_cursor body = op_cursor_over(header + 1, header->size - sizeof(*header));
	struct saved_item saved = { traces->records.size, item->event_number, item->time };

	if (header->type == OP_DATA_AUXTRACE_INFO)
		take_info(traces, body);
	if (header->type == OP_DATA_AUXTRACE)
		return take_trace(traces, body, item->payload);
	if (!item->event || header->type == PERF_RECORD_SAMPLE)
		return 0;

	void *room = op_buffer_extend(&traces->records, roundup(header->size, sizeof(uint64_t)));

	if (!room || !op_array_push(&traces->items, saved))
		return -ENOMEM;
	memcpy(room, header, header->size);
	traces->is_timed |= item->time > 0;
	return 0;
}

static void find_timing(struct traces *traces)
{
	const uint64_t *info = traces->info;
	uint64_t mtc_bits = info[INFO_MTC_BITS];
	uint64_t config = 0;

	OP_FOR_EACH (event, &traces->facts->events)
		if (event->attr.type == info[INFO_PMU])
			config = event->attr.config;
	traces->is_timed &= traces->type == TYPE_PT && info[INFO_HAS_TIME_ZERO] &&
			    (config & info[INFO_TSC_BIT]) && info[INFO_TIME_SHIFT] < 64;
	traces->timing = (struct op_pt_timing){
		(uint8_t)(mtc_bits ? (config & mtc_bits) >> __builtin_ctzll(mtc_bits) : 0),
		(uint8_t)info[INFO_NOMINAL_RATIO],
		(uint32_t)info[INFO_NUMERATOR],
		(uint32_t)info[INFO_DENOMINATOR],
	};
}

static int check(const struct traces *traces, struct op_error *error)
{
	if (!traces->streams.count || (traces->type != TYPE_PT && traces->type != TYPE_BTS))
		return op_fail(error, -ENODATA,
			       "it has no trace of Intel PT or BTS; record with perf record -e "
			       "intel_pt//u");
#ifndef HAVE_IPT
	if (traces->type == TYPE_PT)
		return op_fail(error, -ENOTSUP, "Intel PT needs a build with libipt");
#endif
	if (traces->info[traces->type == TYPE_PT ? INFO_PT_SNAPSHOT : INFO_BTS_SNAPSHOT])
		return op_fail(error, -ENOTSUP,
			       "its snapshots may overlap, so calls cannot be counted; record "
			       "without --snapshot");
	OP_FOR_EACH (stream, &traces->streams)
		if (stream->cpu != UINT32_MAX && !traces->is_timed)
			return op_fail(
				error, -ENOTSUP,
				"its trace is by CPU and has no times, so threads cannot be told "
				"apart; record with --per-thread");
	return 0;
}

OP_DEFINE_CLEANUP(struct traces, traces_destroy)

int traces_load(struct op_data *data, struct originals *originals, struct traces **ret,
		struct op_error *error)
{
	OP_AUTO(traces_destroyp) struct traces *traces = calloc(1, sizeof(*traces));
	struct op_data_item item;
	uint64_t payloads = 0;
	int err;

	if (!traces)
		return op_fail_memory(error);
	traces->facts = op_data_facts(data);
	traces->spaces.originals = originals;
	traces->code = spaces_code(&traces->spaces);
	while (!(err = op_data_next(data, &item, error)) && item.header) {
		payloads += item.header->type == OP_DATA_AUXTRACE ? item.payload.size : 0;
		err = payloads + traces->records.size > LARGEST_RECORDING
			      ? -E2BIG
			      : save_item(traces, &item);
		if (err == -E2BIG)
			return op_fail(error, err, "its trace has more than 2 GiB or %d buffers",
				       MOST_STREAMS);
		if (err)
			return op_fail_memory(error);
	}
	find_timing(traces);
	if (!err)
		err = check(traces, error);
	if (!err)
		*ret = OP_TAKE(traces);
	return err;
}

struct odb_event traces_event(const struct traces *traces)
{
	bool is_pt = traces->type == TYPE_PT;
	struct odb_event event = { .flags = ODB_EVENT_IS_CALLS | ODB_EVENT_IN_USER |
					    (is_pt ? ODB_EVENT_COUNTS_INSTRUCTIONS : 0U),
				   .depth = OP_MAX_DEPTH };

	op_text_fill(event.name, sizeof(event.name), is_pt ? "pt-calls" : "bts-calls");
	return event;
}

struct odb_event traces_sampled_event(const struct traces *traces, uint64_t period)
{
	struct odb_event event = { .period = period,
				   .flags = ODB_EVENT_IN_USER | ODB_EVENT_IN_KERNEL,
				   .depth = OP_MAX_DEPTH };

	op_text_fill(event.name, sizeof(event.name),
		     traces->type == TYPE_PT ? "instructions" : "branches");
	return event;
}

uint64_t traces_first_time(const struct traces *traces)
{
	OP_FOR_EACH (item, &traces->items)
		if (item->time)
			return item->time;
	return 0;
}

struct op_data_item traces_next(struct traces *traces)
{
	if (traces->next_item == traces->items.count)
		return (struct op_data_item){ 0 };

	const struct saved_item *saved = &traces->items.items[traces->next_item++];

	return (struct op_data_item){ .header = (void *)(traces->records.data + saved->at),
				      .event = &traces->facts->events.items[saved->event],
				      .event_number = saved->event,
				      .time = saved->time };
}

/* A thread's clock runs on from CPU to CPU. */
static void pass_on(void *context, const struct op_branch *decoded)
{
	struct traces *traces = context;
	struct op_branch branch = *decoded;
	uint64_t elapsed = MAX(branch.clock, traces->stream->clock) - traces->stream->clock;

	traces->stream->clock += elapsed;
	traces->gaps += branch.kind == OP_BRANCH_GAP;
	if (!traces->thread) {
		traces->ownerless_branches += branch.taken;
		return;
	}
	branch.pid = traces->thread->pid;
	branch.tid = traces->stream->tid;
	branch.clock = traces->thread->clock += elapsed;
	traces->sink.take(traces->sink.context, &branch);
}

static uint64_t time_of(const struct traces *traces, uint64_t tsc)
{
	const uint64_t *info = traces->info;

	return !tsc || !traces->is_timed
		       ? 0
		       : info[INFO_TIME_ZERO] +
				 (uint64_t)((unsigned __int128)tsc * info[INFO_TIME_FACTOR] >>
					    info[INFO_TIME_SHIFT]);
}

/* When the stream goes on; UINT64_MAX if it has ended. */
static uint64_t next_time(const struct traces *traces, const struct stream *stream)
{
	uint64_t tsc;

	if (stream->pt && op_pt_has_run(stream->pt, &tsc))
		return MIN(time_of(traces, tsc), UINT64_MAX - 1);
	return stream->pieces <= stream->seams.count ? 0 : UINT64_MAX;
}

/* Decode the next run, or begin the next piece. */
static void step(struct traces *traces, struct stream *stream)
{
	const struct op_branch_sink sink = { pass_on, traces };
	const struct op_branch gap = { .kind = OP_BRANCH_GAP };
	uint64_t tsc;

	traces->stream = stream;
	traces->thread = stream->tid ? op_map_get(&traces->threads, stream->tid) : NULL;
	traces->spaces.pid = traces->thread ? traces->thread->pid : 0;
	if (stream->pt && op_pt_has_run(stream->pt, &tsc)) {
		op_pt_run(stream->pt, sink);
		return;
	}

	size_t piece = stream->pieces++;
	size_t end = piece < stream->seams.count ? stream->seams.items[piece] : stream->bytes.size;
	size_t start = piece ? MIN(stream->seams.items[piece - 1], end) : 0;
	struct op_cursor bytes = op_cursor_over(stream->bytes.data + start, end - start);

	op_pt_destroy(OP_TAKE(stream->pt));
	stream->clock = 0;
	if (piece)
		pass_on(traces, &gap);
	if (traces->type == TYPE_BTS)
		op_bts_decode(bytes, &traces->code, sink);
	else if (op_pt_create(bytes, traces->timing, &traces->code, &stream->pt))
		pass_on(traces, &gap);
}

/* In order of time, since a thread's runs are on several CPUs. */
static void decode_until(struct traces *traces, uint64_t until)
{
	for (;;) {
		struct stream *first = NULL;
		uint64_t earliest = until;

		OP_FOR_EACH (stream, &traces->streams) {
			uint64_t time = next_time(traces, stream);

			if (time < earliest) {
				earliest = time;
				first = stream;
			}
		}
		if (!first)
			return;
		step(traces, first);
	}
}

static void note_thread(struct traces *traces, uint32_t pid, uint32_t tid)
{
	struct thread *thread = op_map_get(&traces->threads, tid);

	if (!thread && (thread = calloc(1, sizeof(*thread))) &&
	    op_map_put(&traces->threads, tid, thread))
		free(OP_TAKE(thread));
	if (thread)
		thread->pid = pid;
}

static bool is_arrival(const struct op_record *record)
{
	return record->type == PERF_RECORD_ITRACE_START ||
	       ((record->type == PERF_RECORD_SWITCH ||
		 record->type == PERF_RECORD_SWITCH_CPU_WIDE) &&
		!(record->misc & PERF_RECORD_MISC_SWITCH_OUT));
}

void traces_follow(struct traces *traces, const struct op_record *record,
		   struct op_branch_sink sink)
{
	traces->sink = sink;
	if (!record || traces->is_timed)
		decode_until(traces, record ? record->time : UINT64_MAX);
	if (!record)
		return;
	if (record->type == PERF_RECORD_COMM || record->type == PERF_RECORD_FORK ||
	    is_arrival(record))
		note_thread(traces, record->pid, record->tid);
	OP_FOR_EACH (stream, &traces->streams) {
		if (is_arrival(record) && stream->cpu != UINT32_MAX && stream->cpu == record->cpu)
			stream->tid = record->tid;
		/* Without times, a thread's trace is read by the mappings that it ends with. */
		while (!traces->is_timed && record->type == PERF_RECORD_EXIT &&
		       record->tid == stream->tid && next_time(traces, stream) != UINT64_MAX)
			step(traces, stream);
	}
	if (record->type == PERF_RECORD_AUX && (record->aux.flags & PERF_AUX_FLAG_TRUNCATED)) {
		traces->gaps++;
		sink.take(sink.context, &(struct op_branch){ .kind = OP_BRANCH_GAP,
							     .pid = record->pid,
							     .tid = record->tid });
	}
	spaces_update(&traces->spaces, record);
}

void traces_explain(const struct traces *traces, struct op_warner warner)
{
	if (traces->spaces.missing)
		op_warn(&warner,
			"the trace cannot be followed through %s, which is not here as it was "
			"recorded; --root finds it elsewhere",
			traces->spaces.missing);
	if (traces->gaps)
		op_warn(&warner,
			"the trace has %" PRIu64
			" gaps, where it was lost or runs through code that is "
			"not at hand, such as the kernel's",
			traces->gaps);
	if (traces->ownerless_branches)
		op_warn(&warner, "left out %" PRIu64 " branches of unknown threads",
			traces->ownerless_branches);
}
