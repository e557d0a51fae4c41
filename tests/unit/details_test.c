/* Details where room is short: in full tables and in roll-ups. */
#include "libdb/odb_details.h"
#include "libdb/odb_merge.h"
#include "libdb/odb_rollup.h"
#include "libdb/odb_slice.h"
#include "tests/unit/chronicle.h"
#include "tests/unit/rig.h"
#include "tests/unit/subjects.h"

enum { HEAP = 0x100000, HEAP_SIZE = 1 << 24, HOT_ADDRESS = HEAP + 8, HOT_SAMPLES = 500 };

struct census {
	uint64_t samples;
	uint64_t details;
	uint64_t in_heap;
	uint64_t at_hot_address;
	uint64_t blurred;
	uint64_t latency;
	size_t slices;
};

static int take_census(void *context, const struct odb_samples *samples)
{
	const struct odb_counter *counter = &samples->counters.items[0];
	struct census *census = context;

	census->slices++;
	census->samples += counter->stats.of[ODB_STORED];
	OP_FOR_EACH (count, &counter->counts[ODB_DETAILS]) {
		uint32_t address = odb_detail_trait(samples, count->node, ODB_TRAIT_ADDRESS);
		uint32_t latency = odb_detail_trait(samples, count->node, ODB_TRAIT_LATENCY);
		const struct odb_frame *frame = odb_samples_leaf(samples, address);

		census->details += count->samples;
		census->latency += count->samples * odb_samples_leaf(samples, latency)->offset;
		if (!strcmp(odb_node_image(samples, address)->name, "[heap]"))
			census->in_heap += count->samples;
		if (frame->span)
			census->blurred += count->samples;
		else if (frame->offset == HOT_ADDRESS)
			census->at_hot_address += count->samples;
	}
	return 0;
}

/* Returns the sum of the latencies. */
static uint64_t record_loads(uint64_t scattered, uint64_t max_memory, struct odb_stats *stats)
{
	const struct op_extras extras = { .present = OP_EXTRA_ADDR | OP_EXTRA_WEIGHT };
	OP_AUTO(rig_destroyp)
	struct rig *rig = RIG(.extras = &extras, .table_size = 64 << 10, .max_memory = max_memory);
	struct op_error error;
	uint64_t sum = 0;

	rig_exec(rig, 1, "/bin/a");
	rig_send(rig, (struct op_record){ PERF_RECORD_MMAP2, PERF_RECORD_MISC_MMAP_DATA, .pid = 1,
					  .mmap = { HEAP, HEAP_SIZE, .path = "[heap]" } });
	for (uint64_t i = 0; i < HOT_SAMPLES + scattered; i++) {
		struct op_sample sample = {
			.pid = 1, .tid = 1, .ip = PROGRAM, .addr = HOT_ADDRESS
		};

		sample.weight.full = 5;
		if (i >= HOT_SAMPLES) {
			sample.ip += i % 64;
			sample.addr = HEAP + 64 * (op_hash_mix(i, 1) % (HEAP_SIZE / 64));
			sample.weight.full = 30 + op_hash_mix(i, 2) % 400;
		}
		sum += sample.weight.full;
		rig_send_sample(rig, sample);
	}
	rig_wait(rig, OP_SECOND);
	require_ok(opd_recorder_seal(rig->recorder, &error));
	*stats = rig_status(rig).stats;
	return sum;
}

static void read_session(int (*take)(void *, const struct odb_samples *), void *context)
{
	OP_AUTO(op_closep) int fd = open(RIG_SESSION, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	require_ok(odb_session_read(&(struct odb_session){ fd, RIG_SESSION, no_warnings() }, take,
				    context));
}

START_TEST(full_tables_lose_no_detail_and_count_none_twice)
{
	struct census census = { 0 };
	struct odb_stats stats;
	uint64_t latency = record_loads(5000, 0, &stats);

	read_session(take_census, &census);
	ck_assert_uint_gt(census.slices, 3);
	ck_assert_uint_eq(census.samples, 5000 + HOT_SAMPLES);
	ck_assert_uint_eq(census.in_heap, census.samples);
	ck_assert_uint_eq(census.latency, latency);
	ck_assert_uint_eq(stats.of[ODB_SAMPLES_SHORT_OF_DETAILS], 0);
}
END_TEST

START_TEST(under_a_memory_limit_details_give_way_and_are_counted)
{
	struct census census = { 0 };
	struct odb_stats stats;

	record_loads(5000, 32 << 20, &stats);
	read_session(take_census, &census);
	ck_assert_uint_eq(census.samples, 5000 + HOT_SAMPLES);
	ck_assert_uint_gt(stats.of[ODB_SAMPLES_SHORT_OF_DETAILS], 0);
	ck_assert_uint_eq(census.details + stats.of[ODB_SAMPLES_SHORT_OF_DETAILS], census.samples);
}
END_TEST

static int roll(void *rollup, const struct odb_samples *slice)
{
	OP_AUTO(odb_samples_free) struct odb_samples copy = { 0 };

	require_ok(odb_samples_copy(&copy, slice));
	return odb_rollup_add(rollup, &copy);
}

START_TEST(rollup_blurs_rare_details_and_keeps_their_mapping)
{
	enum { SIZE = 8 << 10 };
	bool is_flat = _i;
	OP_AUTO(odb_rollup_free)
	struct odb_rollup rollup = { OP_SECOND, SIZE, is_flat, &chronicle_outliner };
	OP_AUTO(op_buffer_free) struct op_buffer file = { 0 };
	OP_AUTO(odb_samples_free) struct odb_samples rolled = { 0 };
	struct census census = { 0 };
	struct odb_stats stats;
	struct odb_entry entry;
	struct op_error error;
	double latency = (double)record_loads(20000, 0, &stats);

	read_session(roll, &rollup);
	require_ok(odb_rollup_finish(&rollup, &file, &entry));
	require_ok(odb_slice_decode(op_cursor_over(file.data, file.size), &rolled, &error));
	take_census(&census, &rolled);
	ck_assert_uint_le(file.size, SIZE + SIZE / 8);
	ck_assert_uint_eq(census.samples, 20000 + HOT_SAMPLES);
	ck_assert_uint_eq(census.in_heap, is_flat ? 0 : census.samples);
	if (is_flat)
		return;
	ck_assert_uint_eq(census.at_hot_address, HOT_SAMPLES);
	ck_assert_uint_gt(census.blurred, 19000);
	ck_assert_double_eq_tol((double)census.latency, latency, latency / 50);
}
END_TEST

START_TEST(memory_in_the_place_of_a_librarys_variables_is_not_theirs)
{
	OP_AUTO(rig_destroyp)
	struct rig *rig = RIG(.extras = &(struct op_extras){ .present = OP_EXTRA_ADDR });
	struct op_record zeros = { PERF_RECORD_MMAP2, PERF_RECORD_MISC_MMAP_DATA, .pid = 1,
				   .mmap = { LIBRARY + PAGE, 0x8000, .path = "//anon" } };

	rig_exec(rig, 1, "/bin/a");
	rig_mmap(rig, 1, LIBRARY, PAGE, 0, "/lib/b");
	rig_send(rig, zeros);
	zeros.mmap = (struct op_mmap){ 0x5000, PAGE, .path = "//anon" };
	rig_send(rig, zeros);
	for (uint64_t address = 0x4000; address <= 0x6000; address += PAGE)
		rig_send_sample(rig, (struct op_sample){
					     .pid = 1, .tid = 1, .ip = PROGRAM, .addr = address });

	OP_AUTO(tally_free) struct tally found = { 0 };

	tally_session(&found, RIG_SESSION, no_warnings());
	ck_assert_uint_eq(tally_of(&found, "1 a /bin/a /lib/b+2000;[anon]+4000;/bin/a+0"), 1);
	ck_assert_uint_eq(tally_of(&found, "1 a /bin/a [anon]+5000;/bin/a+0"), 1);
	ck_assert_uint_eq(tally_of(&found, "1 a /bin/a /lib/b+4000;[anon]+6000;/bin/a+0"), 1);
}
END_TEST

START_TEST(attributes_give_back_the_extras_that_were_asked_for)
{
	unsigned wanted = op_extras_possible(PERF_TYPE_HARDWARE, 0, 1U << _i);
	struct perf_event_attr attr = { 0 };

	op_extras_request(wanted, &attr);
	ck_assert_uint_eq(
		op_extras_of(&attr, &(struct op_extras_site){ .architecture = "" }).present,
		wanted);
	ck_assert(wanted || 1U << _i == OP_EXTRA_REGS);
}
END_TEST

void add_details_tests(TCase *tests)
{
	tcase_add_test(tests, full_tables_lose_no_detail_and_count_none_twice);
	tcase_add_test(tests, under_a_memory_limit_details_give_way_and_are_counted);
	tcase_add_loop_test(tests, rollup_blurs_rare_details_and_keeps_their_mapping, false,
			    true + 1);
	tcase_add_test(tests, memory_in_the_place_of_a_librarys_variables_is_not_theirs);
	tcase_add_loop_test(tests, attributes_give_back_the_extras_that_were_asked_for, 0, 8);
}
