#include "libop/perf/order.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/param.h>

struct stream {
	struct op_stream config;
	struct op_chunk *first;
	struct op_chunk *last;
	/* Where the next record starts in the first chunk. */
	size_t position;
	uint64_t lost_in_records;
	uint64_t lost_reported;
	/* 0 unless it is throttled. */
	uint64_t throttled_at;
	struct op_sample sample;
};

/* The streams that have records, the one with the oldest on top. */
struct heap {
	struct heap_entry {
		uint64_t time;
		struct stream *stream;
	} * entries;
	size_t count;
};

struct op_order {
	struct heap side;
	struct heap samples;
	size_t count;
	struct stream streams[];
};

int op_order_create(const struct op_stream *streams, size_t count, struct op_order **ret)
{
	struct op_order *order = calloc(1, sizeof(*order) + count * sizeof(*order->streams));

	if (!order)
		return -ENOMEM;
	order->side.entries = calloc(count, sizeof(struct heap_entry));
	order->samples.entries = calloc(count, sizeof(struct heap_entry));
	if (!order->side.entries || !order->samples.entries) {
		op_order_destroy(order);
		return -ENOMEM;
	}
	order->count = count;
	for (size_t i = 0; i < count; i++) {
		order->streams[i].config = streams[i];
		order->streams[i].sample = (struct op_sample){
			.counter = streams[i].counter,
			.cpu = streams[i].cpu,
			.period = streams[i].period,
		};
	}
	*ret = order;
	return 0;
}

static void drop_chunk(struct stream *stream)
{
	struct op_chunk *chunk = stream->first;

	stream->first = chunk->next;
	stream->position = 0;
	free(chunk);
}

void op_order_destroy(struct op_order *order)
{
	if (!order)
		return;
	for (size_t i = 0; i < order->count; i++)
		while (order->streams[i].first)
			drop_chunk(&order->streams[i]);
	free(order->side.entries);
	free(order->samples.entries);
	free(order);
}

static void heap_push(struct heap *heap, struct heap_entry entry)
{
	size_t at = heap->count++;

	for (; at && heap->entries[(at - 1) / 2].time > entry.time; at = (at - 1) / 2)
		heap->entries[at] = heap->entries[(at - 1) / 2];
	heap->entries[at] = entry;
}

static void heap_replace_top(struct heap *heap, struct heap_entry entry)
{
	size_t at = 0;

	for (size_t child = 1; child < heap->count; child = 2 * at + 1) {
		child += child + 1 < heap->count &&
			 heap->entries[child + 1].time < heap->entries[child].time;
		if (heap->entries[child].time >= entry.time)
			break;
		heap->entries[at] = heap->entries[child];
		at = child;
	}
	heap->entries[at] = entry;
}

static uint64_t heap_oldest(const struct heap *heap)
{
	return heap->count ? heap->entries[0].time : UINT64_MAX;
}

/* The next record of a stream that has a chunk. */
static const struct perf_event_header *peek(const struct stream *stream)
{
	return op_chunk_record(stream->first, stream->position);
}

static uint64_t next_time(const struct stream *stream)
{
	const struct perf_event_header *header = peek(stream);

	/* The last time that exists would be before no limit. */
	return header ? MIN(op_record_time(&stream->config.layout, header), UINT64_MAX - 1) : 0;
}

static void step(struct stream *stream, size_t size)
{
	stream->position += size;
	if (stream->position == stream->first->size)
		drop_chunk(stream);
}

void op_order_add(struct op_order *order, struct op_chunk *chunk)
{
	struct stream *stream = &order->streams[chunk->stream];

	chunk->next = NULL;
	if (stream->first) {
		stream->last->next = chunk;
	} else {
		stream->first = chunk;
		heap_push(stream->config.counter == OP_NO_COUNTER ? &order->side : &order->samples,
			  (struct heap_entry){ next_time(stream), stream });
	}
	stream->last = chunk;
}

void op_order_set_period(struct op_order *order, size_t stream, uint64_t period)
{
	order->streams[stream].config.period = order->streams[stream].sample.period = period;
}

static struct op_record blank_record(const struct stream *stream, uint32_t type)
{
	return (struct op_record){
		.type = type,
		.counter = stream->config.counter,
		.cpu = stream->config.cpu,
	};
}

void op_order_preview(const struct op_order *order, const struct op_chunk *chunk,
		      const struct op_sink *sink)
{
	const struct stream *stream = &order->streams[chunk->stream];
	const struct perf_event_header *header;

	if (!sink->preview || stream->config.counter != OP_NO_COUNTER)
		return;
	for (size_t position = 0; (header = op_chunk_record(chunk, position));
	     position += header->size) {
		struct op_record record = blank_record(stream, 0);
		bool is_exec = header->type == PERF_RECORD_COMM &&
			       (header->misc & PERF_RECORD_MISC_COMM_EXEC);

		if ((header->type == PERF_RECORD_MMAP2 || is_exec) &&
		    op_record_decode(&stream->config.layout, header, &record))
			sink->preview(sink->context, &record);
	}
}

static void time_throttling(struct stream *stream, struct op_record *record)
{
	if (record->type == PERF_RECORD_UNTHROTTLE)
		record->throttled_for = stream->throttled_at && stream->throttled_at < record->time
						? record->time - stream->throttled_at
						: 0;
	/* The end of one pause and the start of another may both be among lost records. */
	stream->throttled_at = record->type == PERF_RECORD_THROTTLE ? record->time : 0;
}

uint64_t op_order_last_time(const struct op_order *order, const struct op_chunk *chunk)
{
	const struct perf_event_header *header;
	uint64_t time = 0;

	for (size_t position = 0; (header = op_chunk_record(chunk, position));
	     position += header->size)
		time = op_record_time(&order->streams[chunk->stream].config.layout, header);
	return time;
}

static void deliver_lost(struct stream *stream, uint64_t total, const struct op_sink *sink)
{
	struct op_record record = blank_record(stream, PERF_RECORD_LOST);

	if (total <= stream->lost_reported)
		return;
	record.lost = total - stream->lost_reported;
	stream->lost_reported = total;
	sink->record(sink->context, &record);
}

void op_order_report_lost(struct op_order *order, size_t stream, uint64_t total,
			  const struct op_sink *sink)
{
	deliver_lost(&order->streams[stream], total, sink);
}

static bool decode_tracepoint(struct stream *stream, const struct perf_event_header *header,
			      struct op_record *record)
{
	if (stream->config.counter != OP_NO_COUNTER ||
	    !(stream->config.layout.sample_type & PERF_SAMPLE_RAW) ||
	    !op_sample_decode(&stream->config.layout, header, &stream->sample))
		return false;
	record->type = OP_RECORD_TRACEPOINT;
	record->time = stream->sample.time;
	record->raw = stream->sample.raw;
	return true;
}

/* Deliver the next record, which is no well-formed sample of a counter. */
static void deliver_record(struct stream *stream, const struct op_sink *sink)
{
	const struct perf_event_header *header = peek(stream);
	struct op_record record = blank_record(stream, 0);

	if (!header || !(header->type == PERF_RECORD_SAMPLE
				 ? decode_tracepoint(stream, header, &record)
				 : op_record_decode(&stream->config.layout, header, &record)))
		record = blank_record(stream, OP_RECORD_MALFORMED);
	time_throttling(stream, &record);
	if (record.type == PERF_RECORD_LOST) {
		stream->lost_in_records += record.lost;
		deliver_lost(stream, stream->lost_in_records, sink);
	} else {
		sink->record(sink->context, &record);
	}
	/* Without a size there is no telling where the next record starts. */
	step(stream, header ? header->size : stream->first->size - stream->position);
}

/* Deliver the stream's records from before @until; the first is known to be one. */
static void run_samples(struct stream *stream, uint64_t until, const struct op_sink *sink)
{
	bool is_due = true;

	for (; stream->first; is_due = false) {
		const struct perf_event_header *header = peek(stream);

		if (header && header->type == PERF_RECORD_SAMPLE &&
		    op_sample_decode(&stream->config.layout, header, &stream->sample)) {
			if (stream->sample.time >= until && !is_due)
				return;
			sink->sample(sink->context, &stream->sample);
			step(stream, header->size);
		} else if (is_due || next_time(stream) < until) {
			deliver_record(stream, sink);
		} else {
			return;
		}
	}
}

/* The top stream has moved on: give it its new place, or take it out if it has run dry. */
static void reseat_top(struct heap *heap)
{
	struct stream *stream = heap->entries[0].stream;

	if (stream->first)
		heap_replace_top(heap, (struct heap_entry){ next_time(stream), stream });
	else if (--heap->count)
		heap_replace_top(heap, heap->entries[heap->count]);
}

void op_order_release(struct op_order *order, uint64_t until, const struct op_sink *sink)
{
	for (;;) {
		uint64_t barrier = MIN(heap_oldest(&order->side), until);

		while (heap_oldest(&order->samples) < barrier) {
			run_samples(order->samples.entries[0].stream, barrier, sink);
			reseat_top(&order->samples);
		}
		if (barrier == until)
			return;
		deliver_record(order->side.entries[0].stream, sink);
		reseat_top(&order->side);
	}
}
