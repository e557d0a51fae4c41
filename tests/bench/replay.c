/* Replays the made-up stream through the recorder into a session directory, and through a loop that
 * only decodes it. Prints what each cost as JSON. Usage: replay DIRECTORY SECONDS SITES MEAN_TURN
 */
#include <err.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/resource.h>

#include "daemon/opd_recorder.h"
#include "libop/base/parse.h"
#include "tests/bench/stream.h"

/* CPU time of this thread. */
struct costs {
	uint64_t making;
	uint64_t decoding;
	uint64_t recording;
};

static uint64_t lap(uint64_t *since)
{
	uint64_t before = *since;

	*since = op_clock(CLOCK_THREAD_CPUTIME_ID);
	return *since - before;
}

/* Returns the number of samples. */
static uint64_t only_decode(const struct op_chunk *chunk)
{
	struct op_sample sample = { 0 };
	uint64_t samples = 0;

	for (; chunk; chunk = chunk->next) {
		struct op_layout layout = stream_ring(chunk->stream).layout;

		for (size_t at = 0; at < chunk->size;) {
			const struct perf_event_header *header = (const void *)(chunk->data + at);

			if (header->type == PERF_RECORD_SAMPLE)
				samples += op_sample_decode(&layout, header, &sample);
			else if (!op_record_decode(&layout, header, &(struct op_record){ 0 }))
				errx(EXIT_FAILURE, "the stream is malformed");
			at += header->size;
		}
	}
	return samples;
}

static void record(struct opd_recorder *recorder, struct op_order *order, struct op_chunk *chunks,
		   uint64_t until)
{
	struct op_sink sink = opd_recorder_sink(recorder);

	for (struct op_chunk *next; chunks; chunks = next) {
		next = chunks->next;
		op_order_add(order, chunks);
	}
	for (uint64_t now = 0; now < until;) {
		now = MIN(until, opd_recorder_deadline(recorder));
		op_order_release(order, now, &sink);
		opd_recorder_advance(recorder, now);
	}
}

static struct opd_recorder *create_recorder(const char *directory, struct opd_log *log)
{
	struct odb_event event = { "cpu-clock", STREAM_PERIOD, .flags = ODB_EVENT_IS_TIME };
	struct opd_recorder_options options = {
		.log = log,
		.events = &event,
		.event_count = 1,
		.start = 1,
		.slice = 10 * OP_SECOND,
		.is_replay = true,
	};
	struct opd_recorder *recorder;
	struct op_error error;

	if (odb_store_open(directory, opd_log_warner(log), &options.store, &error) ||
	    opd_recorder_create(&options, &recorder, &error))
		errx(EXIT_FAILURE, "%s", error.message);
	return recorder;
}

int main(int argc, char **argv)
{
	struct opd_log log = { .program = "replay", .terminal = stderr };
	struct op_stream rings[STREAM_RINGS];
	struct op_order *order;
	struct op_error error;
	struct costs costs = { 0 };
	struct rusage usage;
	uint64_t samples = 0;
	uint64_t length;
	uint64_t sites;
	uint64_t turn;
	uint64_t clock = 0;

	if (argc != 5 || !op_parse_duration(argv[2], &length) ||
	    !op_parse_number(argv[3], UINT16_MAX, &sites) ||
	    !op_parse_number(argv[4], UINT16_MAX, &turn) || !turn)
		errx(EXIT_FAILURE, "usage: replay DIRECTORY SECONDS SITES MEAN_TURN");
	for (uint32_t i = 0; i < STREAM_RINGS; i++)
		rings[i] = stream_ring(i);
	if (op_order_create(rings, STREAM_RINGS, &order))
		errx(EXIT_FAILURE, "out of memory");

	struct opd_recorder *recorder = create_recorder(argv[1], &log);
	struct stream *stream = stream_create((uint32_t)sites, (uint32_t)turn);

	for (uint64_t batch = 0; batch < length / STREAM_BATCH; batch++) {
		uint64_t until;
		struct op_chunk *chunks = stream_next(stream, &until);

		costs.making += lap(&clock);
		samples += only_decode(chunks);
		costs.decoding += lap(&clock);
		record(recorder, order, chunks, until);
		costs.recording += lap(&clock);
	}
	if (opd_recorder_seal(recorder, &error))
		errx(EXIT_FAILURE, "%s", error.message);
	costs.recording += lap(&clock);

	struct odb_stats stats = opd_recorder_status(recorder).stats;

	if (stats.of[ODB_STORED] != samples || stats.of[ODB_UNMAPPED_SAMPLES])
		errx(EXIT_FAILURE, "not every sample was stored under its image");
	getrusage(RUSAGE_SELF, &usage);
	printf("{\"samples\": %" PRIu64 ", \"decoding_ns\": %" PRIu64 ", \"recording_ns\": %" PRIu64
	       ", \"sealing_ns\": %" PRIu64 ", \"peak_kb\": %ld}\n",
	       samples, costs.decoding, costs.recording, op_clock(CLOCK_PROCESS_CPUTIME_ID) - clock,
	       usage.ru_maxrss);
	return 0;
}
