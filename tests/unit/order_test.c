#include "libop/perf/order.h"
#include "tests/unit/raw.h"
#include "tests/unit/subjects.h"
#include "tests/unit/support.h"

enum { SIDE_STREAMS = 3, STREAMS = 9, RECORDS = 3000 };

OP_DEFINE_CLEANUP(struct op_order, op_order_destroy)

/* The first streams have side records. A stream's number is its CPU. */
static struct op_order *make_order(void)
{
	struct op_stream streams[STREAMS];
	struct op_order *order;

	for (uint32_t i = 0; i < STREAMS; i++)
		streams[i] = (struct op_stream){ { PERF_SAMPLE_TIME, .sample_id_all = true },
						 i < SIDE_STREAMS ? OP_NO_COUNTER : i % 2,
						 i,
						 100 + i };
	require_ok(op_order_create(streams, STREAMS, &order));
	return order;
}

/* A SAMPLE or a SWITCH, which have only their time, or a LOST. */
static void append(struct op_buffer *ring, uint32_t type, uint64_t time, uint64_t lost)
{
	union raw raw = raw_begin(type, 0);

	if (type == PERF_RECORD_LOST)
		raw_add_words(&raw, &(struct words)WORDS(0, lost));
	raw_add(&raw, time);
	op_buffer_add(ring, &raw, raw.header.size);
}

static void drain(struct op_order *order, uint32_t stream, struct op_buffer *ring)
{
	if (!ring->size)
		return;

	struct op_chunk *chunk = op_chunk_create(ring->size);

	require(chunk);
	chunk->stream = stream;
	memcpy(chunk->data, ring->data, ring->size);
	op_buffer_free(ring);
	*ring = (struct op_buffer){ 0 };
	op_order_add(order, chunk);
}

/* Record number N has the time N + 1. */
struct referee {
	struct {
		uint32_t stream;
		/* How many side records are older. */
		uint32_t sides_before;
		bool is_delivered;
	} records[RECORDS];
	uint32_t sides_delivered;
	uint32_t delivered;
	uint64_t until;
};

static void judge(struct referee *referee, uint64_t time, uint32_t cpu)
{
	require(time && time <= RECORDS && time < referee->until);
	require(!referee->records[time - 1].is_delivered);
	require(referee->records[time - 1].stream == cpu);
	require(referee->records[time - 1].sides_before == referee->sides_delivered);
	referee->records[time - 1].is_delivered = true;
	referee->sides_delivered += cpu < SIDE_STREAMS;
	referee->delivered++;
}

static void judge_sample(void *referee, const struct op_sample *sample)
{
	require(sample->counter == sample->cpu % 2 && sample->period == 100 + sample->cpu);
	judge(referee, sample->time, sample->cpu);
}

static void judge_record(void *referee, const struct op_record *record)
{
	judge(referee, record->time, record->cpu);
}

START_TEST(every_record_comes_out_once_between_the_side_records_around_it)
{
	OP_AUTO(op_order_destroyp) struct op_order *order = make_order();
	struct referee referee = { .until = 1 };
	struct op_sink sink = { judge_sample, judge_record, &referee };
	struct op_buffer rings[STREAMS] = { 0 };
	struct rng rng = { _i };
	uint32_t sides = 0;

	for (uint32_t time = 1; time <= RECORDS; time++) {
		bool is_side = !rng_below(&rng, 2 + 4 * (size_t)_i);
		uint32_t stream = is_side ? rng_below(&rng, SIDE_STREAMS)
					  : SIDE_STREAMS + rng_below(&rng, STREAMS - SIDE_STREAMS);
		bool is_sample = !is_side && rng_below(&rng, 20);

		referee.records[time - 1].stream = stream;
		referee.records[time - 1].sides_before = sides;
		sides += is_side;
		append(&rings[stream], is_sample ? PERF_RECORD_SAMPLE : PERF_RECORD_SWITCH, time,
		       0);
		if (!rng_below(&rng, 4))
			drain(order, stream, &rings[stream]);
		if (time < RECORDS && rng_below(&rng, 50))
			continue;
		for (stream = 0; stream < STREAMS; stream++)
			drain(order, stream, &rings[stream]);
		referee.until += rng_below(&rng, time + 2 - referee.until);
		op_order_release(order, referee.until, &sink);
		require(referee.delivered == referee.until - 1);
	}
	referee.until = UINT64_MAX;
	op_order_release(order, UINT64_MAX, &sink);
	ck_assert_uint_eq(referee.delivered, RECORDS);
}
END_TEST

static void note_sample(void *notes, const struct op_sample *sample)
{
	op_buffer_printf(notes, "sample %" PRIu64 ",", sample->time);
}

static void note_record(void *notes, const struct op_record *record)
{
	if (record->type == PERF_RECORD_LOST)
		op_buffer_printf(notes, "lost %" PRIu64 ",", record->lost);
	else
		op_buffer_printf(notes,
				 record->type == OP_RECORD_MALFORMED ? "malformed," : "side,");
}

START_TEST(loss_is_counted_once_whichever_way_it_is_learnt_first)
{
	OP_AUTO(op_order_destroyp) struct op_order *order = make_order();
	OP_AUTO(op_buffer_free) struct op_buffer notes = { 0 };
	struct op_sink sink = { note_sample, note_record, &notes };
	struct op_buffer ring = { 0 };

	op_order_report_lost(order, 4, 5, &sink);
	op_order_report_lost(order, 4, 5, &sink);
	append(&ring, PERF_RECORD_LOST, 1, 7);
	append(&ring, PERF_RECORD_LOST, 2, 10);
	drain(order, 4, &ring);
	op_order_release(order, UINT64_MAX, &sink);
	op_order_report_lost(order, 4, 17, &sink);
	op_order_report_lost(order, 4, 18, &sink);
	op_order_report_lost(order, 5, 3, &sink);
	ck_assert_str_eq(op_buffer_text(&notes), "lost 5,lost 2,lost 10,lost 1,lost 3,");
}
END_TEST

static const uint16_t bad_sizes[] = { 0, 4, 12, 40, UINT16_MAX - 7 };

START_TEST(bad_size_costs_the_rest_of_its_chunk_and_no_more)
{
	OP_AUTO(op_order_destroyp) struct op_order *order = make_order();
	OP_AUTO(op_buffer_free) struct op_buffer notes = { 0 };
	struct op_buffer ring = { 0 };

	for (uint64_t time = 1; time <= 3; time++)
		append(&ring, PERF_RECORD_SAMPLE, time, 0);
	memcpy(ring.data + 16 + offsetof(struct perf_event_header, size), &bad_sizes[_i], 2);
	drain(order, 4, &ring);
	append(&ring, PERF_RECORD_SAMPLE, 4, 0);
	drain(order, 4, &ring);
	op_order_release(order, UINT64_MAX, &(struct op_sink){ note_sample, note_record, &notes });
	ck_assert_str_eq(op_buffer_text(&notes), "sample 1,malformed,sample 4,");
}
END_TEST

START_TEST(sample_too_short_for_its_layout_costs_only_itself)
{
	OP_AUTO(op_order_destroyp) struct op_order *order = make_order();
	OP_AUTO(op_buffer_free) struct op_buffer notes = { 0 };
	union raw empty = raw_begin(PERF_RECORD_SAMPLE, 0);
	struct op_buffer ring = { 0 };

	op_buffer_add(&ring, &empty, empty.header.size);
	append(&ring, PERF_RECORD_SAMPLE, 1, 0);
	/* This one is left for the destructor. */
	append(&ring, PERF_RECORD_SAMPLE, 2, 0);
	drain(order, 4, &ring);
	op_order_release(order, 2, &(struct op_sink){ note_sample, note_record, &notes });
	ck_assert_str_eq(op_buffer_text(&notes), "malformed,sample 1,");
}
END_TEST

void add_order_tests(TCase *tests)
{
	add_seeded_test(tests, every_record_comes_out_once_between_the_side_records_around_it, 8);
	tcase_add_test(tests, loss_is_counted_once_whichever_way_it_is_learnt_first);
	add_table_test(tests, bad_size_costs_the_rest_of_its_chunk_and_no_more, bad_sizes);
	tcase_add_test(tests, sample_too_short_for_its_layout_costs_only_itself);
}
