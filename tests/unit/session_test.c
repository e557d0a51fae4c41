/* Live tables and slices: what goes in comes out, once, whenever a reader looks. */
#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>

#include "libdb/odb_slice.h"
#include "tests/unit/subjects.h"
#include "tests/unit/writer.h"

enum { COUNTERS = 3 };

START_TEST(samples_read_the_same_live_and_sealed)
{
	OP_AUTO(session_close) struct odb_session session = session_open("s", no_warnings());
	OP_AUTO(tally_free) struct tally model = { 0 };

	for (uint64_t sequence = 1; sequence <= 3; sequence++) {
		for (uint32_t counter = 0; counter < COUNTERS; counter++) {
			OP_AUTO(writer_close)
			struct writer writer =
				writer_open(session.dir_fd, 10 * (uint64_t)_i + sequence, counter);

			/* Some tables stay empty, and some refuse many samples. */
			for (uint32_t left = rng_below(&writer.rng, 4) * 100; left; left--)
				writer_add(&writer, &model);
			writer_sync(&writer);
			assert_session_holds("s", &model);
		}
		require_ok(odb_session_seal(&session, 10 * (uint64_t)_i + sequence));
		ck_assert_uint_eq(count_files("s"), sequence);
		assert_session_holds("s", &model);
	}
}
END_TEST

START_TEST(table_holds_exactly_the_samples_it_accepted)
{
	OP_AUTO(session_close) struct odb_session session = session_open("s", no_warnings());
	OP_AUTO(writer_close) struct writer writer = writer_open(session.dir_fd, 1, 0);
	OP_AUTO(tally_free) struct tally found = { 0 };
	struct odb_context context = { .application = writer.images[0], .comm = "c" };
	uint32_t place = odb_table_add_place(writer.table, &context, writer.images[0]);
	uint64_t accepted = 0;

	for (uint64_t i = 0; i < ODB_SMALLEST_TABLE; i++)
		accepted += odb_table_add_sample(writer.table, place, 0, i % 2 ? i : 0, 1);
	writer_sync(&writer);
	tally_session(&found, "s", no_warnings());
	ck_assert_uint_lt(accepted, ODB_SMALLEST_TABLE);
	ck_assert_uint_eq(found.stats.of[ODB_STORED], accepted);
	ck_assert_uint_gt(tally_of(&found, "0/0@0 c /bin/program /bin/program+0"), 1);
}
END_TEST

START_TEST(image_gets_its_id_afterwards_and_only_once)
{
	OP_AUTO(session_close) struct odb_session session = session_open("s", no_warnings());
	OP_AUTO(writer_close) struct writer writer = writer_open(session.dir_fd, 1, 0);
	OP_AUTO(odb_samples_free) struct odb_samples samples = { 0 };
	struct op_error error;

	odb_table_identify(writer.table, writer.images[1], (struct op_id){ 1, 2 });
	odb_table_identify(writer.table, writer.images[1], (struct op_id){ 3, 4 });
	writer_sync(&writer);
	require_ok(odb_table_read(session.dir_fd, odb_live_name(1, 0).text, &samples, &error));
	ck_assert(!op_id_is_set(samples.images.items[0].id));
	ck_assert(op_id_equal(samples.images.items[1].id, (struct op_id){ 1, 2 }));
}
END_TEST

/* Of any width, since columns store only the bytes in use. */
static uint64_t any_number(struct rng *rng)
{
	uint32_t shift = rng_below(rng, 64);

	return rng_next(rng) >> shift;
}

static void fill_at_random(struct odb_samples *samples, struct rng *rng, size_t rows)
{
	uint32_t number;

	samples->info = (struct odb_info){ .start = rng_next(rng), .cpu_model = "model" };
	for (size_t i = 0; i < rows; i++) {
		struct odb_image image = { i % 2 ? "odd" : "even",   { rng_next(rng), i },
					   any_number(rng),	     any_number(rng),
					   any_number(rng),	     i % 8,
					   (uint32_t)any_number(rng) };
		struct odb_context context = {
			any_number(rng),	   rng_below(rng, i + 1), (uint32_t)i,
			(uint32_t)any_number(rng), i % 3 ? 7 : ODB_NONE,  i % 16,
			.comm = "fifteen-letters"
		};
		struct odb_frame frame = { any_number(rng), (uint32_t)i };

		require_ok(odb_samples_image(samples, image, &number));
		require_ok(odb_samples_context(samples, &context, &number));
		/* Every third stack is an outermost frame, and the next one is an arc from it. */
		uint32_t caller = i % 3 == 0   ? ODB_NONE
				  : i % 3 == 1 ? (uint32_t)i - 1
					       : rng_below(rng, i);

		require_ok(odb_samples_node(samples, caller, frame, &number));
	}
	for (uint64_t period = 0; period < COUNTERS * 1000; period += 1000) {
		struct odb_counter counter = { .event = { "event", period } };

		for (size_t i = 0; i < ODB_STAT_COUNT; i++)
			counter.stats.of[i] = any_number(rng);
		for (size_t i = 0; i < 3 * rows; i++) {
			struct odb_count count = { rng_below(rng, rows), rng_below(rng, rows),
						   1 + (any_number(rng) >> 16) };
			int kind = count.node % 3 == 1 && i % 2 ? ODB_ARCS : ODB_STACKS;

			count.weight = i % 3 ? count.samples * period : any_number(rng) >> 8;
			require(op_array_push(&counter.counts[kind], count));
		}
		require(op_array_push(&samples->counters, counter));
	}
}

static const size_t slice_rows[] = { 0, 1, 2, 5, 300, 1000 };

START_TEST(slice_decodes_to_what_was_encoded)
{
	OP_AUTO(odb_samples_free) struct odb_samples before = { 0 };
	OP_AUTO(odb_samples_free) struct odb_samples after = { 0 };
	OP_AUTO(tally_free) struct tally model = { .shows_start_times = true };
	OP_AUTO(tally_free) struct tally found = { .shows_start_times = true };
	OP_AUTO(op_buffer_free) struct op_buffer file = { 0 };
	struct op_error error;

	fill_at_random(&before, &(struct rng){ _i }, slice_rows[_i]);
	tally_samples(&model, &before);
	require_ok(odb_slice_encode(&before, &file));
	require_ok(odb_slice_decode(op_cursor_over(file.data, file.size), &after, &error));
	tally_samples(&found, &after);
	assert_same_tally(&found, &model);
	ck_assert_mem_eq(&found.stats, &model.stats, sizeof(model.stats));
	ck_assert_mem_eq(&after.info, &before.info, sizeof(before.info));
	require(after.images.count == slice_rows[_i] && after.contexts.count == slice_rows[_i]);
	for (size_t i = 0; i < slice_rows[_i]; i++) {
		struct odb_image image = after.images.items[i];

		image.name = before.images.items[i].name;
		require(!memcmp(&image, &before.images.items[i], sizeof(image)));
		require(!memcmp(&after.contexts.items[i], &before.contexts.items[i],
				sizeof(struct odb_context)));
	}
}
END_TEST

struct interloper {
	const struct odb_session *session;
	struct tally tally;
};

static int seal_the_next(void *context, const struct odb_samples *samples)
{
	struct interloper *interloper = context;

	tally_samples(&interloper->tally, samples);
	return odb_session_seal(interloper->session, samples->info.last_sequence + 1);
}

START_TEST(tables_sealed_after_the_listing_are_found_in_their_slice)
{
	OP_AUTO(session_close) struct odb_session session = session_open("s", no_warnings());
	OP_AUTO(tally_free) struct tally model = { 0 };
	struct interloper interloper = { &session };

	for (uint32_t i = 0; i < 3 * COUNTERS; i++)
		write_table(session.dir_fd, 1 + i / COUNTERS, i % COUNTERS, &model);
	require_ok(odb_session_read(&session, seal_the_next, &interloper));
	assert_same_tally(&interloper.tally, &model);
	tally_free(&interloper.tally);
}
END_TEST

struct race {
	struct odb_session session;
	uint32_t counters;
	/* Posted as each reading begins, so that the two overlap however they are scheduled. */
	sem_t reading;
	/* For each counter, bounds on what a reader may see. */
	_Atomic uint64_t synced[COUNTERS];
	_Atomic uint64_t begun[COUNTERS];
	atomic_bool is_over;
};

static void *write_and_seal(void *argument)
{
	struct race *race = argument;
	struct writer writers[COUNTERS];

	for (uint64_t sequence = 1; sequence <= 25; sequence++) {
		for (uint32_t i = 0; i < race->counters; i++)
			writers[i] = writer_open(race->session.dir_fd, sequence, i);
		for (uint32_t batch = 0; batch < 2 * race->counters; batch++) {
			uint32_t i = batch % race->counters;

			for (int left = 20; left; left--) {
				race->begun[i]++;
				require(writer_add(&writers[i], NULL));
			}
			writer_sync(&writers[i]);
			race->synced[i] = race->begun[i];
		}
		for (uint32_t i = 0; i < race->counters; i++)
			writer_close(&writers[i]);
		while (!sem_trywait(&race->reading))
			continue;
		sem_wait(&race->reading);
		require_ok(odb_session_seal(&race->session, sequence));
	}
	race->is_over = true;
	return NULL;
}

static int add_totals(void *totals, const struct odb_samples *samples)
{
	for (size_t i = 0; i < samples->counters.count; i++)
		OP_FOR_EACH (count, &samples->counters.items[i].counts[ODB_STACKS])
			((uint64_t *)totals)[i] += count->samples;
	return 0;
}

START_TEST(reader_racing_the_writer_never_sees_a_total_fall_or_double)
{
	struct race race = { session_open("s", no_warnings()), .counters = 1 + _i % COUNTERS };
	uint64_t seen[COUNTERS] = { 0 };
	pthread_t writer;

	require_ok(sem_init(&race.reading, 0, 0));
	require_ok(pthread_create(&writer, NULL, write_and_seal, &race));
	for (bool is_last = false; !is_last;) {
		uint64_t totals[COUNTERS] = { 0 };
		uint64_t synced[COUNTERS];

		is_last = race.is_over;
		for (size_t i = 0; i < COUNTERS; i++)
			synced[i] = race.synced[i];
		sem_post(&race.reading);
		require_ok(odb_session_read(&race.session, add_totals, totals));
		for (size_t i = 0; i < COUNTERS; i++) {
			require(totals[i] >= seen[i] && totals[i] >= synced[i]);
			require(totals[i] <= race.begun[i]);
			seen[i] = totals[i];
		}
	}
	require_ok(pthread_join(writer, NULL));
	session_close(&race.session);
}
END_TEST

void add_session_tests(TCase *tests)
{
	add_seeded_test(tests, samples_read_the_same_live_and_sealed, 4);
	tcase_add_test(tests, table_holds_exactly_the_samples_it_accepted);
	tcase_add_test(tests, image_gets_its_id_afterwards_and_only_once);
	add_table_test(tests, slice_decodes_to_what_was_encoded, slice_rows);
	tcase_add_test(tests, tables_sealed_after_the_listing_are_found_in_their_slice);
	add_seeded_test(tests, reader_racing_the_writer_never_sees_a_total_fall_or_double, 12);
}
