#include "libdb/odb_jit_names.h"

#include <sys/param.h>

#include "daemon/opd_functions.h"
#include "libdb/odb_images.h"
#include "libop/jit/parse.h"
#include "tests/unit/subjects.h"
#include "tests/unit/support.h"

enum { FUNCTIONS = 300 };

OP_DEFINE_CLEANUP(struct odb_jit_names, odb_jit_names_destroy)

static void add_words(struct op_buffer *file, const uint64_t *words, size_t count)
{
	op_buffer_add(file, words, count * sizeof(*words));
}

/* Write a file of either kind, and what a parser should make of it. */
static void make_file(struct rng *rng, bool is_dump, struct op_buffer *file,
		      struct op_buffer *expected)
{
	if (is_dump)
		add_words(file, (uint64_t[]){ 0x14a695444, 40, UINT64_C(7) << 32, 0, 0 }, 5);
	for (int i = 0; i < FUNCTIONS; i++) {
		struct op_jit_code code = { rng_next(rng) >> 16, 1 + rng_below(rng, 600),
					    is_dump ? rng_next(rng) : 0 };
		char name[32];
		size_t length = (size_t)snprintf(name, sizeof(name), "f %d (x)", i);
		uint64_t size = 56 + length + 1 + code.size;

		op_jit_put(expected, code, name, length);
		if (!is_dump) {
			op_buffer_printf(file,
					 i % 2 ? "%" PRIx64 " %" PRIx64 " %s\n"
					       : "0x%" PRIX64 " 0x%" PRIX64 " %s\r\n",
					 code.address, code.size, name);
			continue;
		}
		/* A record of another type, and then the function. */
		add_words(file, (uint64_t[]){ 2 | UINT64_C(24) << 32, 0, 0 }, 3);
		add_words(file,
			  (uint64_t[]){ size << 32, code.time, 7, 0, code.address, code.size, 0 },
			  7);
		op_buffer_add_string(file, name);
		memset(op_buffer_extend(file, code.size), 0x90, code.size);
	}
}

/* As the file grows by random steps. Each piece is a block of its own, for AddressSanitizer. */
static int parse_growing(struct rng *rng, bool is_dump, const struct op_buffer *file,
			 struct op_buffer *found)
{
	struct op_jit_progress progress = { 0 };

	for (size_t size = 0, before = 1; size < file->size || before != progress.position;) {
		OP_AUTO(op_buffer_free) struct op_buffer out = { 0 };

		size += rng_below(rng, 200);
		size = MIN(size, file->size);
		before = progress.position;
		if (before >= size)
			continue;

		OP_AUTO(op_freep)
		void *piece = memcpy(malloc(size - before), file->data + before, size - before);
		int err = (is_dump ? op_jitdump_parse : op_perf_map_parse)(
			op_cursor_over(piece, size - before), &progress, &out);

		if (out.size)
			op_buffer_add(found, out.data, out.size);
		require(progress.position >= before);
		if (err)
			return err;
	}
	return 0;
}

START_TEST(file_reads_the_same_however_it_grows)
{
	OP_AUTO(op_buffer_free) struct op_buffer file = { 0 };
	OP_AUTO(op_buffer_free) struct op_buffer expected = { 0 };
	OP_AUTO(op_buffer_free) struct op_buffer found = { 0 };
	struct rng rng = { _i };

	make_file(&rng, _i % 2, &file, &expected);
	require_ok(parse_growing(&rng, _i % 2, &file, &found));
	ck_assert_uint_eq(found.size, expected.size);
	ck_assert_mem_eq(found.data, expected.data, found.size);
}
END_TEST

START_TEST(damage_leaves_the_entries_before_it)
{
	OP_AUTO(op_buffer_free) struct op_buffer file = { 0 };
	OP_AUTO(op_buffer_free) struct op_buffer expected = { 0 };
	OP_AUTO(op_buffer_free) struct op_buffer found = { 0 };
	struct rng rng = { _i };

	make_file(&rng, _i % 2, &file, &expected);
	for (size_t i = 0; i < file.size / 50; i++)
		file.data[file.size / 2 + rng_below(&rng, file.size / 2)] = (char)rng_next(&rng);

	int err = parse_growing(&rng, _i % 2, &file, &found);

	require(!err || err == -EBADMSG);
	ck_assert_uint_gt(found.size, expected.size / 3);
	ck_assert_mem_eq(found.data, expected.data, expected.size / 3);
}
END_TEST

enum { SPACE = 256, TIMES = 2000, TICK = 10 };

/* What really was at each address at each time: a function's number, or 0. */
struct history {
	uint16_t at[TIMES][SPACE];
};

/* A JIT that reuses a small space, and a recorder that looks at its perf map now and then. */
static void make_history(struct rng *rng, bool is_dump, struct history *history,
			 struct odb_jit_log *log)
{
	uint64_t looked_at = 0;
	size_t unseen = 0;

	log->header = (struct odb_jit_header){ .tick = TICK, .timed_from = 1 };
	for (uint32_t time = 1; time < TIMES; time++) {
		memcpy(history->at[time], history->at[time - 1], sizeof(history->at[0]));
		if (!rng_below(rng, 10)) {
			uint32_t size = 1 + rng_below(rng, 1U << rng_below(rng, 7));
			struct odb_jit_entry entry = { rng_below(rng, SPACE - size), size,
						       is_dump ? time : looked_at, time,
						       .flags = is_dump ? ODB_JIT_FROM_DUMP : 0 };
			char name[8];

			snprintf(name, sizeof(name), "%u", time);
			require_ok(odb_jit_add(log, entry, name));
			for (uint32_t i = 0; i < size; i++)
				history->at[time][entry.address + i] = time;
		}
		if (is_dump || (rng_below(rng, 20) && time < TIMES - 1))
			continue;
		for (; unseen < log->entries.count; unseen++)
			log->entries.items[unseen].until = time;
		looked_at = time;
	}
}

/* In batches, with half of one more at the end. */
static void save_log(const struct odb_jit_log *log, struct op_id id)
{
	OP_AUTO(op_buffer_free) struct op_buffer file = { 0 };

	for (size_t first = 0; first <= log->entries.count + 50; first += 50) {
		OP_AUTO(odb_jit_free) struct odb_jit_log batch = { .header = log->header };
		OP_AUTO(op_buffer_free) struct op_buffer bytes = { 0 };

		for (size_t i = first; i < MIN(first + 50, log->entries.count); i++)
			require_ok(odb_jit_add(&batch, log->entries.items[i],
					       log->names.data + log->entries.items[i].name));
		require_ok(odb_jit_encode(&batch, &bytes));
		op_buffer_add(&file, bytes.data,
			      first > log->entries.count ? bytes.size / 2 : bytes.size);
	}
	write_bytes(odb_kept_name(id, ODB_KEPT_JIT).text, file.data, file.size);
}

START_TEST(name_is_the_true_one_or_none)
{
	OP_AUTO(op_freep) struct history *history = calloc(1, sizeof(*history));
	OP_AUTO(odb_jit_free) struct odb_jit_log log = { 0 };
	OP_AUTO(odb_jit_names_destroyp) struct odb_jit_names *names = NULL;
	struct rng rng = { _i };
	struct op_error error;
	size_t samples = 0;
	size_t named = 0;

	make_history(&rng, _i % 2, history, &log);
	save_log(&log, (struct op_id){ 1 });
	require_ok(odb_jit_names_load(AT_FDCWD, (struct op_id){ 1 }, &names, &error));
	for (int i = 0; i < 20000; i++) {
		uint32_t time = rng_below(&rng, TIMES);
		uint32_t address = rng_below(&rng, SPACE);
		struct odb_jit_span span =
			odb_jit_names_span(names, (uint32_t)odb_jit_generation(&log.header, time));
		struct odb_jit_function function;

		samples += history->at[time][address] > 0;
		if (!history->at[time][address] ||
		    odb_jit_names_find(names, address, span, &function))
			continue;
		require(strtoul(function.name, NULL, 10) == history->at[time][address]);
		named++;
	}
	ck_assert_uint_gt(named, samples * 3 / 4);
}
END_TEST

OP_DEFINE_CLEANUP(struct opd_functions, opd_functions_destroy)

static const struct odb_image region = { "anon", { 1 }, .size = 1 << 24, .kind = ODB_IMAGE_ANON };

static struct odb_frame frame_at(uint64_t address, uint64_t time)
{
	return (struct odb_frame){ (time / TICK + 1) << ODB_GENERATION_SHIFT | address };
}

/* As a report has it. */
static const char *name_of(const struct odb_jit_names *names, struct odb_frame frame)
{
	uint64_t address = (uint32_t)frame.offset;
	struct odb_jit_function function;

	return odb_jit_names_find_range(
		       names, (struct odb_jit_range){ address, address + frame.span },
		       odb_jit_names_span(names, frame.offset >> ODB_GENERATION_SHIFT), &function)
		       ? ""
		       : function.name;
}

START_TEST(widening_and_settling_change_no_name)
{
	OP_AUTO(op_freep) struct history *history = calloc(1, sizeof(*history));
	OP_AUTO(odb_jit_free) struct odb_jit_log log = { 0 };
	OP_AUTO(odb_jit_names_destroyp) struct odb_jit_names *names = NULL;
	OP_AUTO(opd_functions_destroyp) struct opd_functions *functions = NULL;
	struct rng rng = { _i };
	struct op_error error;
	size_t widened = 0;

	make_history(&rng, _i % 2, history, &log);
	save_log(&log, region.id);
	require_ok(odb_jit_names_load(AT_FDCWD, region.id, &names, &error));
	require_ok(opd_functions_create(AT_FDCWD, &functions));
	for (uint32_t address = 0; address < SPACE; address += 5) {
		const char *last_name = "";
		uint64_t last_offset = 0;

		for (uint32_t time = 0; time < TIMES; time += TICK) {
			struct odb_frame frame = frame_at(address, time);
			const char *name = name_of(names, frame);
			struct odb_frame settled = frame;

			opd_functions_settle(functions, &region, &settled);
			require(!strcmp(name_of(names, settled), name));
			/* The last entries are the ones that later ones may call in doubt. */
			if (*name && !strcmp(name, last_name) && time < TIMES - 300)
				require(settled.offset == last_offset);
			last_name = name;
			last_offset = settled.offset;
			opd_functions_widen(functions, &region, &frame);
			opd_functions_settle(functions, &region, &frame);
			require(!strcmp(name_of(names, frame), name));
			widened += frame.span > 0;
		}
	}
	ck_assert_uint_gt(widened, 500);
}
END_TEST

static void add_entry(struct odb_jit_log *log, struct odb_jit_entry entry, const char *name)
{
	require_ok(odb_jit_add(log, entry, name));
	save_log(log, region.id);
}

static struct odb_frame rolled_up(struct odb_frame frame)
{
	OP_AUTO(opd_functions_destroyp) struct opd_functions *functions = NULL;

	require_ok(opd_functions_create(AT_FDCWD, &functions));
	opd_functions_widen(functions, &region, &frame);
	opd_functions_settle(functions, &region, &frame);
	return frame;
}

static void assert_name(struct odb_frame frame, const char *name)
{
	OP_AUTO(odb_jit_names_destroyp) struct odb_jit_names *names = NULL;
	struct op_error error;

	require_ok(odb_jit_names_load(AT_FDCWD, region.id, &names, &error));
	ck_assert_str_eq(name_of(names, frame), name);
}

START_TEST(map_that_is_written_anew_after_a_roll_up_has_its_say)
{
	OP_AUTO(odb_jit_free) struct odb_jit_log log = { { .tick = TICK, .timed_from = 1 } };

	add_entry(&log, (struct odb_jit_entry){ 16, 16, 0, 100 }, "old");

	struct odb_frame before = rolled_up(frame_at(20, 50));
	struct odb_frame replaced = rolled_up(frame_at(20, 500));
	struct odb_frame unnamed = rolled_up(frame_at(70, 500));

	ck_assert_uint_eq(rolled_up(frame_at(70, 900)).offset, unnamed.offset);
	ck_assert_uint_eq(rolled_up(frame_at(30, 900)).offset, replaced.offset);
	add_entry(&log, (struct odb_jit_entry){ 16, 16, 100, 1000, .flags = ODB_JIT_STARTS_OVER },
		  "new");
	add_entry(&log, (struct odb_jit_entry){ 64, 16, 100, 1000 }, "late");
	assert_name(before, "old");
	assert_name(replaced, "");
	assert_name(unnamed, "late");
}
END_TEST

static const uint32_t lags[] = { ODB_JIT_FROM_DUMP | ODB_JIT_IS_BEHIND,
				 ODB_JIT_FROM_DUMP | ODB_JIT_PAUSES, ODB_JIT_PAUSES };

START_TEST(ticks_stay_apart_while_the_log_is_behind)
{
	OP_AUTO(odb_jit_free) struct odb_jit_log log = { { .tick = TICK, .timed_from = 1 } };
	uint32_t flags = lags[_i] & ODB_JIT_FROM_DUMP;

	add_entry(&log, (struct odb_jit_entry){ 16, 16, 5, 5, .flags = lags[_i] }, "old");

	struct odb_frame frame = rolled_up(frame_at(20, 500));

	add_entry(&log, (struct odb_jit_entry){ 16, 16, 300, 300, .flags = flags }, "new");
	assert_name(frame, "new");
	ck_assert_uint_eq(rolled_up(frame).offset, rolled_up(frame_at(20, 900)).offset);
}
END_TEST

START_TEST(names_that_come_at_the_exit_reach_frames_that_were_widened_before)
{
	OP_AUTO(opd_functions_destroyp) struct opd_functions *functions = NULL;
	OP_AUTO(odb_jit_free) struct odb_jit_log log = { { .tick = TICK, .timed_from = 1000 } };
	struct odb_frame frames[] = { { 70 }, { 90 }, { 100 }, { 70 } };
	struct odb_image image = region;

	require_ok(opd_functions_create(AT_FDCWD, &functions));
	for (size_t i = 0; i < OP_COUNT_OF(frames); i++) {
		/* The last is of a process that is gone. */
		image.tgid = i + 1 < OP_COUNT_OF(frames) ? getpid() : INT32_MAX;
		opd_functions_widen(functions, &image, &frames[i]);
		opd_functions_settle(functions, &image, &frames[i]);
	}
	ck_assert_mem_eq(&frames[0], &frames[1], sizeof(*frames));
	ck_assert(frames[3].offset == 70 && !frames[3].span);
	add_entry(&log, (struct odb_jit_entry){ 64, 40, 0, 990 }, "late");
	add_entry(&log, (struct odb_jit_entry){ 104, 40, 0, 990 }, "next");
	assert_name(frames[0], "late");
	assert_name(frames[2], "");
}
END_TEST

START_TEST(log_of_many_large_maps_is_read_a_part_at_a_time)
{
	enum { MAPS = 5, LINES = 30000, APART = 1000 };
	OP_AUTO(odb_jit_free) struct odb_jit_log log = { { .tick = TICK, .timed_from = 1 } };
	OP_AUTO(odb_jit_names_destroyp) struct odb_jit_names *names = NULL;
	OP_AUTO(opd_functions_destroyp) struct opd_functions *functions = NULL;
	struct op_error error;

	/* Every other function is replaced with each map. */
	for (uint64_t map = 0; map < MAPS; map++)
		for (uint64_t line = 0; line < LINES; line++)
			require_ok(odb_jit_add(
				&log,
				(struct odb_jit_entry){ line * 32, 32, map * APART,
							(map + 1) * APART,
							.flags = line ? 0 : ODB_JIT_STARTS_OVER },
				line & map & 1 ? "other" : "same"));
	save_log(&log, region.id);
	require_ok(odb_jit_names_load(AT_FDCWD, region.id, &names, &error));
	require_ok(opd_functions_create(AT_FDCWD, &functions));
	for (uint64_t time = APART + 50; time < (MAPS + 1) * APART; time += APART / 2) {
		for (uint64_t line = LINES - 2; line < LINES; line++) {
			struct odb_frame frame = frame_at(line * 32 + 7, time);
			const char *name = name_of(names, frame);

			opd_functions_widen(functions, &region, &frame);
			opd_functions_settle(functions, &region, &frame);
			ck_assert_str_eq(name_of(names, frame), name);
			ck_assert_uint_eq(frame.span, *name ? 31 : 0);
			ck_assert(*name || line % 2);
		}
	}
}
END_TEST

START_TEST(nothing_is_named_once_the_recorder_has_given_up)
{
	OP_AUTO(odb_jit_free) struct odb_jit_log log = { .header.tick = TICK };
	OP_AUTO(odb_jit_names_destroyp) struct odb_jit_names *names = NULL;
	struct odb_jit_function function;

	require_ok(odb_jit_add(&log, (struct odb_jit_entry){ 16, 16, 0, 10 }, "known"));
	require_ok(odb_jit_add(
		&log,
		(struct odb_jit_entry){ .since = 50, .until = 50, .flags = ODB_JIT_STARTS_OVER },
		""));
	require_ok(odb_jit_names_create(&log, NULL, &names));
	require_ok(odb_jit_names_find(names, 16, (struct odb_jit_span){ 20, 29 }, &function));
	ck_assert_int_eq(odb_jit_names_find(names, 16, (struct odb_jit_span){ 50, 59 }, &function),
			 -ENOENT);
}
END_TEST

void add_jit_tests(TCase *tests)
{
	add_seeded_test(tests, file_reads_the_same_however_it_grows, 8);
	add_seeded_test(tests, damage_leaves_the_entries_before_it, 20);
	add_seeded_test(tests, name_is_the_true_one_or_none, 8);
	add_seeded_test(tests, widening_and_settling_change_no_name, 8);
	tcase_add_test(tests, map_that_is_written_anew_after_a_roll_up_has_its_say);
	add_table_test(tests, ticks_stay_apart_while_the_log_is_behind, lags);
	tcase_add_test(tests, names_that_come_at_the_exit_reach_frames_that_were_widened_before);
	tcase_add_test(tests, log_of_many_large_maps_is_read_a_part_at_a_time);
	tcase_add_test(tests, nothing_is_named_once_the_recorder_has_given_up);
}
