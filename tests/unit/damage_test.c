/* Readers trust no byte. In each session here, slice 2 is harmed and slices 1 and 3 are sound. */
#include <errno.h>
#include <sys/stat.h>
#include <xxhash.h>

#include "libdb/odb_slice.h"
#include "tests/unit/subjects.h"
#include "tests/unit/writer.h"

#define SLICE "s/0000000002-0000000002.slice"
#define TABLE "s/0000000002.0.live"

/* Where the envelope has its fields. */
enum { VERSION_AT = 8, FEATURES_AT = 12, SIZE_AT = 16, CHECKSUM_AT = 24, SECTIONS_AT = 32 };

struct scene {
	struct odb_session session;
	const char *path;
	/* The file before any harm; of a table, the part in use. */
	struct op_buffer bytes;
	uint64_t own_samples;
	struct tally others;
};

static struct scene make_scene(const char *path)
{
	struct scene scene = { session_open("s", no_warnings()), path, .own_samples = 12 };
	struct writer writer = writer_open(scene.session.dir_fd, 2, 0);

	for (size_t i = 0; i < scene.own_samples; i++)
		require(writer_add(&writer, NULL));
	writer_sync(&writer);

	size_t used = odb_table_bytes_used(writer.table);
	bool is_sealed = !strcmp(path, SLICE);

	writer_close(&writer);
	write_table(scene.session.dir_fd, 1, 0, &scene.others);
	write_table(scene.session.dir_fd, 3, 0, &scene.others);
	require_ok(odb_session_seal(&scene.session, 1));
	if (is_sealed)
		require_ok(odb_session_seal(&scene.session, 2));
	scene.bytes = read_bytes(path);
	if (!is_sealed)
		scene.bytes.size = used;
	return scene;
}

static void scene_free(struct scene *scene)
{
	session_close(&scene->session);
	op_buffer_free(&scene->bytes);
	tally_free(&scene->others);
}

struct outcome {
	struct tally others;
	uint64_t own_samples;
};

static int sort_slice(void *context, const struct odb_samples *samples)
{
	OP_AUTO(tally_free) struct tally own = { 0 };
	struct outcome *outcome = context;

	tally_samples(samples->info.first_sequence == 2 ? &own : &outcome->others, samples);
	OP_FOR_EACH (line, &own.lines)
		outcome->own_samples += line->samples;
	return 0;
}

/* The sound slices must read in full, and any warning must name the harmed file and contain
 * @reason. A reason that is not NULL demands a warning. Returns the harmed file's samples. */
static uint64_t read_scene(struct scene *scene, const char *reason)
{
	OP_AUTO(op_buffer_free) struct op_buffer heard = { 0 };
	struct odb_session session = { scene->session.dir_fd, "s", warner_into(&heard) };
	struct outcome outcome = { 0 };

	require_ok(odb_session_read(&session, sort_slice, &outcome));
	assert_same_tally(&outcome.others, &scene->others);
	tally_free(&outcome.others);
	if (reason || heard.size) {
		const char *warning = op_buffer_text(&heard);

		if (!strstr(warning, scene->path) || !strstr(warning, reason ? reason : "") ||
		    strchr(warning, '\n')[1])
			ck_abort_msg("the warning is '%s'", warning);
	}
	return outcome.own_samples;
}

static uint64_t read_with_flip(struct scene *scene, size_t at, uint8_t bits, const char *reason)
{
	uint8_t *bytes = (uint8_t *)scene->bytes.data;

	bytes[at] ^= bits;
	write_bytes(scene->path, bytes, scene->bytes.size);
	bytes[at] ^= bits;
	return read_scene(scene, reason);
}

static const char *const victims[] = { SLICE, TABLE };

START_TEST(cut_file_is_named_and_the_rest_is_read)
{
	OP_AUTO(scene_free) struct scene scene = make_scene(victims[_i]);
	uint64_t before = scene.own_samples;

	ck_assert_uint_eq(read_scene(&scene, NULL), before);
	for (size_t size = scene.bytes.size; size--;) {
		require_ok(truncate(scene.path, (off_t)size));

		uint64_t samples = read_scene(&scene, "cut short");

		/* A table gives what came before the cut, a record at a time; a slice, nothing. */
		require(_i ? samples == before || samples + 1 == before : samples == 0);
		before = samples;
	}
	ck_assert_uint_eq(before, 0);
}
END_TEST

START_TEST(slice_with_any_byte_changed_is_named_and_skipped)
{
	OP_AUTO(scene_free) struct scene scene = make_scene(SLICE);

	for (size_t at = 0; at < scene.bytes.size; at++)
		require(read_with_flip(&scene, at, 1 << at % 8, "") == 0);
}
END_TEST

/* Counts have no checksum while they grow, so not every change can be noticed. */
START_TEST(table_with_any_byte_changed_does_no_harm)
{
	OP_AUTO(scene_free) struct scene scene = make_scene(TABLE);
	struct rng rng = { 0 };

	for (size_t at = 0; at < scene.bytes.size; at++)
		read_with_flip(&scene, at, 1 << rng_below(&rng, 8), at < SIZE_AT ? "" : NULL);
}
END_TEST

/* Make size and checksum fit, so that the parser is reached. Returns whether it accepts. */
static bool decode_repaired(const void *bytes, uint64_t size)
{
	OP_AUTO(op_freep) char *file = malloc(size);
	OP_AUTO(odb_samples_free) struct odb_samples samples = { 0 };
	OP_AUTO(tally_free) struct tally tally = { 0 };
	uint64_t checksum = XXH3_64bits((const char *)bytes + SECTIONS_AT, size - SECTIONS_AT);
	struct op_error error;

	require(file);
	memcpy(file, bytes, size);
	memcpy(file + SIZE_AT, &size, sizeof(size));
	memcpy(file + CHECKSUM_AT, &checksum, sizeof(checksum));

	int err = odb_slice_decode(op_cursor_over(file, size), &samples, &error);

	require(!err || (err == -EBADMSG && !strstr(error.message, "checksum")));
	if (!err)
		tally_samples(&tally, &samples);
	return !err;
}

START_TEST(slice_with_a_repaired_checksum_is_refused_or_consistent)
{
	OP_AUTO(scene_free) struct scene scene = make_scene(SLICE);
	static const uint8_t flips[] = { 1, 2, 4, 0x10, 0x80, 0xff };
	uint8_t *bytes = (uint8_t *)scene.bytes.data;
	size_t refused = 0;

	ck_assert(decode_repaired(bytes, scene.bytes.size));
	for (size_t at = SECTIONS_AT; at < scene.bytes.size; at++) {
		decode_repaired(bytes, at);
		for (size_t i = 0; i < OP_COUNT_OF(flips); i++) {
			bytes[at] ^= flips[i];
			refused += !decode_repaired(bytes, scene.bytes.size);
			bytes[at] ^= flips[i];
		}
	}
	ck_assert_uint_gt(refused, 0);
}
END_TEST

START_TEST(unknown_section_is_skipped)
{
	OP_AUTO(scene_free) struct scene scene = make_scene(SLICE);
	/* Type, counter, rows, codec, both sizes, and four bytes of content. */
	const uint32_t section[] = { 1000, 0, 1, 77, 4, 4, 0xdeadbeef };

	op_buffer_add(&scene.bytes, section, sizeof(section));
	ck_assert(decode_repaired(scene.bytes.data, scene.bytes.size));
}
END_TEST

START_TEST(newer_file_is_named_and_left_alone)
{
	OP_AUTO(scene_free) struct scene scene = make_scene(victims[_i]);
	OP_AUTO(op_buffer_free) struct op_buffer heard = { 0 };

	ck_assert_uint_eq(read_with_flip(&scene, FEATURES_AT, 0x80, "newer"), 0);
	ck_assert_uint_eq(read_with_flip(&scene, VERSION_AT, 0x80, "newer"), 0);
	scene.session.warner = warner_into(&heard);
	ck_assert_int_eq(odb_session_recover(&scene.session), 1);
	ck_assert_uint_eq(read_scene(&scene, "newer"), 0);
}
END_TEST

START_TEST(pipe_in_place_of_a_file_does_not_block)
{
	OP_AUTO(scene_free) struct scene scene = make_scene(victims[_i]);

	require_ok(unlink(scene.path));
	require_ok(mkfifo(scene.path, 0600));
	ck_assert_uint_eq(read_scene(&scene, "not a regular file"), 0);
}
END_TEST

START_TEST(copy_of_a_slice_under_another_name_is_not_counted_twice)
{
	OP_AUTO(scene_free) struct scene scene = make_scene(SLICE);

	scene.path = "s/0000000004-0000000004.slice";
	require_ok(link(SLICE, scene.path));
	ck_assert_uint_eq(read_scene(&scene, "another slice"), scene.own_samples);
}
END_TEST

START_TEST(sealing_saves_what_a_damaged_table_has_and_keeps_the_table)
{
	OP_AUTO(scene_free) struct scene scene = make_scene(TABLE);
	OP_AUTO(op_buffer_free) struct op_buffer heard = { 0 };

	require_ok(truncate(TABLE, (off_t)scene.bytes.size - 1));
	scene.session.warner = warner_into(&heard);
	require_ok(odb_session_seal(&scene.session, 2));
	assert_contains(op_buffer_text(&heard), TABLE);
	ck_assert(exists(TABLE ".damaged") && !exists(TABLE));
	ck_assert_uint_eq(read_scene(&scene, NULL), scene.own_samples - 1);
}
END_TEST

START_TEST(unreadable_table_does_not_hide_the_other_counters)
{
	OP_AUTO(session_close) struct odb_session session = session_open("s", no_warnings());
	OP_AUTO(op_buffer_free) struct op_buffer heard = { 0 };
	OP_AUTO(tally_free) struct tally found = { 0 };

	write_text(TABLE, "rubbish");
	write_table(session.dir_fd, 2, 1, NULL);
	tally_session(&found, "s", warner_into(&heard));
	assert_contains(op_buffer_text(&heard), TABLE);
	ck_assert_uint_eq(found.stats.of[ODB_STORED], 12);
}
END_TEST

void add_damage_tests(TCase *tests)
{
	add_table_test(tests, cut_file_is_named_and_the_rest_is_read, victims);
	tcase_add_test(tests, slice_with_any_byte_changed_is_named_and_skipped);
	tcase_add_test(tests, table_with_any_byte_changed_does_no_harm);
	tcase_add_test(tests, slice_with_a_repaired_checksum_is_refused_or_consistent);
	tcase_add_test(tests, unknown_section_is_skipped);
	add_table_test(tests, newer_file_is_named_and_left_alone, victims);
	add_table_test(tests, pipe_in_place_of_a_file_does_not_block, victims);
	tcase_add_test(tests, copy_of_a_slice_under_another_name_is_not_counted_twice);
	tcase_add_test(tests, sealing_saves_what_a_damaged_table_has_and_keeps_the_table);
	tcase_add_test(tests, unreadable_table_does_not_hide_the_other_counters);
}
