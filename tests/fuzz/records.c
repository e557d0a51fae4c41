/* What the kernel writes into rings: decoded, put in order, and counted by a recorder. */
#include <sys/param.h>

#include "daemon/opd_recorder.h"
#include "daemon/opd_report.h"
#include "libdb/odb_session.h"
#include "libop/perf/event.h"
#include "libop/perf/order.h"
#include "tests/fuzz/fuzz.h"

enum { SIDE_STREAM, STREAMS = 3, DEPTH = 4 };

/* Before each chunk of an input. */
struct chunk_header {
	uint16_t stream;
	uint16_t words;
	/* Records from before this are then released. */
	uint32_t until;
};

static void touch_words(struct op_words words)
{
	fuzz_touch(words.words, words.count * sizeof(uint64_t));
}

static void touch_read(const struct op_read *read)
{
	for (uint64_t i = 0; i < read->count; i++)
		op_read_value(read, i);
}

static void touch_sample(const struct op_sample *sample)
{
	struct opd_report report = opd_report_of(sample);

	touch_words(report.frames);
	fuzz_touch(report.handover, report.handover ? sizeof(*report.handover) : 0);
	fuzz_touch(report.stack.data, report.stack.size);
	fuzz_touch(report.outer.data, report.outer.size);
	touch_words(sample->callchain);
	touch_words(sample->user_registers.values);
	touch_words(sample->interrupt_registers.values);
	touch_words((struct op_words){ sample->branches.counters, sample->branches.count });
	touch_read(&sample->read);
	fuzz_touch(sample->branches.entries,
		   sample->branches.count * sizeof(*sample->branches.entries));
	fuzz_touch(sample->raw.data, sample->raw.size);
	fuzz_touch(sample->user_stack.data, sample->user_stack.size);
	fuzz_touch(sample->aux.data, sample->aux.size);
}

static void touch_record(const struct op_record *record)
{
	switch (record->type) {
	case PERF_RECORD_MMAP:
	case PERF_RECORD_MMAP2:
		fuzz_touch_text(record->mmap.path);
		return fuzz_touch(record->mmap.build_id.data, record->mmap.build_id.size);
	case PERF_RECORD_COMM:
		return fuzz_touch_text(record->comm);
	case PERF_RECORD_READ:
		return touch_read(&record->read);
	case PERF_RECORD_NAMESPACES:
		return fuzz_touch(record->namespaces.links,
				  record->namespaces.count * sizeof(*record->namespaces.links));
	case PERF_RECORD_KSYMBOL:
		return fuzz_touch_text(record->ksymbol.name);
	case OP_RECORD_TRACEPOINT:
		return fuzz_touch(record->raw.data, record->raw.size);
	case PERF_RECORD_CGROUP:
		return fuzz_touch_text(record->cgroup.path);
	case PERF_RECORD_TEXT_POKE:
		fuzz_touch(record->text_poke.before.data, record->text_poke.before.size);
		return fuzz_touch(record->text_poke.after.data, record->text_poke.after.size);
	case OP_RECORD_CALLCHAIN_DEFERRED:
		return touch_words(record->deferred.callchain);
	}
}

/* The input is any layout, and one record. */
static void run_record(struct op_cursor input)
{
	struct op_layout layout = { .sample_id_all = input.left % 2 };
	struct op_sample sample = { 0 };
	struct op_record record = { 0 };

	op_cursor_copy(&input, &layout, offsetof(struct op_layout, sample_id_all));

	size_t size = MIN(input.left, UINT16_MAX) / 8 * 8;

	if (!size)
		return;

	OP_AUTO(op_freep) struct perf_event_header *header = malloc(size);

	op_cursor_copy(&input, header, size);
	header->size = (uint16_t)size;
	op_record_time(&layout, header);
	if (header->type == PERF_RECORD_SAMPLE && op_sample_decode(&layout, header, &sample))
		touch_sample(&sample);
	if (header->type != PERF_RECORD_SAMPLE && op_record_decode(&layout, header, &record))
		touch_record(&record);
}

static void seed_record(void)
{
	for (uint32_t type = 1; type <= OP_RECORD_CALLCHAIN_DEFERRED; type++) {
		uint64_t words[48] = { PERF_SAMPLE_MAX - 1, PERF_FORMAT_MAX - 1, 0, 1, 1, type };

		fuzz_seed(words, sizeof(words) - type % 2);
	}
}

static void describe_streams(struct op_stream streams[STREAMS])
{
	struct perf_event_attr attr = op_event_side_attr();
	struct op_event event = { .type = PERF_TYPE_SOFTWARE, .period = 100000 };
	struct op_error error;

	streams[SIDE_STREAM] = (struct op_stream){ op_layout_of(&attr), OP_NO_COUNTER };
	expect(!op_event_sampling_attr(&event, 1, DEPTH, &attr, &error));
	streams[1] = (struct op_stream){ op_layout_of(&attr), 0, 0, event.period };
	streams[2] = (struct op_stream){ op_layout_of(&attr), 0, 1, event.period };
	streams[2].layout.sample_type |= PERF_SAMPLE_CGROUP;
	streams[SIDE_STREAM].layout.sample_type |= PERF_SAMPLE_RAW;
}

static void replay(struct op_cursor input, const struct op_sink *sink,
		   struct opd_recorder *recorder)
{
	struct op_stream streams[STREAMS];
	struct op_order *order;
	uint64_t until = 0;

	describe_streams(streams);
	expect(!op_order_create(streams, STREAMS, &order));
	while (input.left > sizeof(struct chunk_header)) {
		struct chunk_header header;

		op_cursor_copy(&input, &header, sizeof(header));

		struct op_chunk *chunk = op_chunk_create(MIN(8U * header.words + 8, input.left));

		op_cursor_copy(&input, chunk->data, chunk->size);
		chunk->stream = header.stream % STREAMS;
		op_order_preview(order, chunk, sink);
		op_order_add(order, chunk);
		until = MAX(until, header.until);
		op_order_release(order, until, sink);
		if (recorder)
			opd_recorder_advance(recorder, until);
	}
	op_order_release(order, UINT64_MAX, sink);
	op_order_destroy(order);
}

static void take_sample(void *context, const struct op_sample *sample)
{
	(void)context;
	touch_sample(sample);
}

static void take_record(void *context, const struct op_record *record)
{
	(void)context;
	touch_record(record);
}

static void run_order(struct op_cursor input)
{
	replay(input, &(struct op_sink){ take_sample, take_record, NULL, take_record }, NULL);
}

static int sum_counts(void *stored, const struct odb_samples *samples)
{
	OP_FOR_EACH (count, &samples->counters.items[0].counts[ODB_STACKS])
		*(uint64_t *)stored += count->samples;
	return 0;
}

static void run_recorder(struct op_cursor input)
{
	static const struct odb_event event = { "cpu-clock", 100000, .depth = DEPTH };
	struct opd_log log = { .program = "fuzz" };
	struct opd_recorder_options options = { .log = &log,
						.events = &event,
						.event_count = 1,
						.slice = 3600 * OP_SECOND,
						.separate = input.left % 16,
						.is_replay = true,
						.sfile_capacity = 64,
						.table_size = 16 << 10 };
	struct opd_recorder *recorder;
	struct op_error error;
	uint64_t stored = 0;

	expect(!odb_store_open("store", (struct op_warner){ 0 }, &options.store, &error));
	expect(!opd_recorder_create(&options, &recorder, &error));

	struct op_sink sink = opd_recorder_sink(recorder);

	replay(input, &sink, recorder);
	opd_recorder_advance(recorder, UINT32_MAX);
	expect(!opd_recorder_seal(recorder, &error));

	OP_AUTO(op_closep) int fd = fuzz_open_directory("store/samples/current");
	struct odb_stats stats = opd_recorder_status(recorder).stats;

	expect(!odb_session_read(&(struct odb_session){ fd, "current" }, sum_counts, &stored));
	expect(stored == stats.of[ODB_STORED]);
	expect(stats.of[ODB_RECEIVED] == stored + stats.of[ODB_FILTERED] + odb_stats_lost(&stats));
	opd_recorder_destroy(recorder);
	odb_store_close(options.store);
	fuzz_remove("store");
}

/* A chunk of one record, whose @fields are followed by @text unless that is NULL. */
static void add_record(struct op_buffer *seed, struct perf_event_header header,
		       const uint64_t *fields, size_t size, const char *text)
{
	bool is_sample = header.type == PERF_RECORD_SAMPLE;
	struct {
		char text[16];
		uint64_t task, time;
	} end = { "", 7 | UINT64_C(7) << 32, seed->size };
	size_t end_size = is_sample ? 0 : text ? sizeof(end) : sizeof(end) - sizeof(end.text);

	strncpy(end.text, text ? text : "", sizeof(end.text) - 1);
	header.size = (uint16_t)(sizeof(header) + size + end_size);
	op_buffer_add(seed, &(struct chunk_header){ is_sample, header.size / 8 - 1, 0 }, 8);
	op_buffer_add(seed, &header, sizeof(header));
	op_buffer_add(seed, fields, size);
	op_buffer_add(seed, (char *)(&end + 1) - end_size, end_size);
}

#define ADD(type, misc, text, ...)                                                                 \
	add_record(&seed, (struct perf_event_header){ PERF_RECORD_##type, misc },                  \
		   (uint64_t[]){ __VA_ARGS__ }, sizeof((uint64_t[]){ __VA_ARGS__ }), text)

static void seed_streams(void)
{
	OP_AUTO(op_buffer_free) struct op_buffer seed = { 0 };
	const uint64_t task = 7 | UINT64_C(7) << 32;
	const uint64_t child_of_task = 8 | UINT64_C(7) << 32;
	const uint64_t kernel = UINT64_C(0xffffffff80000000);

	ADD(COMM, PERF_RECORD_MISC_COMM_EXEC, "program", task);
	ADD(MMAP2, PERF_RECORD_MISC_USER, "/no/program", task, 0x1000, 0x1000, 0, 8, 1, 0, 5);
	ADD(MMAP2, PERF_RECORD_MISC_USER, "//anon", task, 0x4000, 0x1000, 0, 0, 0, 0, 7);
	ADD(KSYMBOL, 0, "bpf_prog", kernel, 0x100 | UINT64_C(1) << 32);
	ADD(CGROUP, 0, "/a.service", 2);
	ADD(FORK, 0, NULL, child_of_task, child_of_task, 1);
	ADD(SAMPLE, PERF_RECORD_MISC_USER, NULL, 0x1040, task, 900, 3, PERF_CONTEXT_USER, 0x1040,
	    0x4010);
	ADD(SAMPLE, PERF_RECORD_MISC_KERNEL, NULL, kernel, task, 901, 4, PERF_CONTEXT_KERNEL,
	    kernel, PERF_CONTEXT_USER, 0x1040);
	ADD(LOST, 0, NULL, 0, 3);
	ADD(THROTTLE, 0, NULL, 1, 0, 0);
	ADD(EXIT, 0, NULL, task, task, 2);
	fuzz_seed(seed.data, seed.size);
}

const struct fuzz_target record_targets[] = {
	{ "record", run_record, seed_record },
	{ "order", run_order, seed_streams },
	{ "recorder", run_recorder, seed_streams },
	{ 0 },
};
