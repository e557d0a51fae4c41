/* What odb_verify() says of a store in which one thing is wrong. */
#include <sys/stat.h>

#include "libop/base/clock.h"
#include "tests/unit/scene.h"
#include "tests/unit/subjects.h"

#define ALL_SAMPLES (4 * SCENE_SAMPLES)

/* One of the @notes is about the live table, unless a recorder lives. */
static void assert_verdict(uint64_t damage, uint64_t notes, uint64_t samples, const char *part)
{
	OP_AUTO(verification_free) struct verification found = verify_scene();
	const char *lines = op_buffer_text(&found.lines);

	ck_assert_msg(found.verdict.flaws[ODB_DAMAGE] == damage &&
			      found.verdict.flaws[ODB_NOTE] == notes,
		      "%s", lines);
	ck_assert_uint_eq(found.verdict.samples, samples);
	assert_contains(lines, part);
}

START_TEST(sound_store_has_every_file_checked)
{
	OP_AUTO(store_scene_free) struct store_scene scene;

	store_scene_make(&scene);
	assert_verdict(0, 1, ALL_SAMPLES, "6.0.live: a recorder died before it sealed this");

	OP_AUTO(verification_free) struct verification found = verify_scene();

	ck_assert_uint_eq(found.verdict.files, SCENE_FILES);
	require_ok(rename(SCENE_SESSION, "s/samples/saved"));
	assert_verdict(0, 1, ALL_SAMPLES, "samples/saved/");
}

START_TEST(any_changed_byte_of_a_sealed_file_is_found)
{
	OP_AUTO(store_scene_free) struct store_scene scene;

	store_scene_make(&scene);

	struct op_buffer *bytes = &scene.files[_i].bytes;

	for (size_t at = 0; at < bytes->size; at += 1 + at / 64) {
		bytes->data[at] ^= 0x10;
		write_bytes(scene.files[_i].path, bytes->data, bytes->size);
		bytes->data[at] ^= 0x10;

		OP_AUTO(verification_free) struct verification found = verify_scene();

		/* A higher version is no damage, but no reason to call the store sound either. */
		require(found.verdict.flaws[ODB_DAMAGE] + found.verdict.flaws[ODB_UNCHECKED] == 1);
		require(strstr(op_buffer_text(&found.lines), scene.files[_i].path));
	}
}

START_TEST(numbers_that_do_not_add_up_are_damage)
{
	static const char *const reasons[] = { "accounts for 8 of the 7", "has 8 of the 7",
					       "totals of event" };
	OP_AUTO(store_scene_free) struct store_scene scene;

	store_scene_make(&scene);

	struct odb_samples samples = store_scene_samples(&scene, 9, 9, 9);
	struct odb_counter *counter = samples.counters.items;

	counter->stats.of[ODB_LOST_RING_FULL] += _i == 0;
	counter->counts[ODB_STACKS].items[0].samples += _i == 1;
	if (_i == 2)
		require(op_array_push(&samples.moments, OP_SECOND) &&
			op_array_push(&counter->totals, (struct odb_count){ 0, 0, SCENE_SAMPLES,
									    SCENE_SAMPLES - 1 }));
	store_scene_add_slice(samples);
	assert_verdict(1, 1, ALL_SAMPLES + SCENE_SAMPLES + (_i == 1), reasons[_i]);
}

START_TEST(replaced_files_are_harmless_unless_they_have_more)
{
	OP_AUTO(store_scene_free) struct store_scene scene;

	store_scene_make(&scene);
	store_scene_add_slice(store_scene_samples(&scene, 3, 3, 9));
	write_text(SCENE_SESSION "/0000000005.0.live", "half removed");
	assert_verdict(0, 3, ALL_SAMPLES, "removed 1 file that this replaces");

	struct odb_samples larger = store_scene_samples(&scene, 4, 4, 9);

	larger.counters.items[0].counts[ODB_STACKS].items[0].samples++;
	store_scene_add_slice(larger);
	assert_verdict(1, 3, ALL_SAMPLES, "4.slice: it has more samples than 0000000003-");
}

START_TEST(damaged_rollup_gives_way_to_what_it_replaced)
{
	OP_AUTO(store_scene_free) struct store_scene scene;

	store_scene_make(&scene);
	store_scene_add_slice(store_scene_samples(&scene, 4, 4, 9));
	write_text(scene.files[SCENE_ROLLUP].path, "");
	assert_verdict(1, 1, ALL_SAMPLES, "reports fall back on");
}

START_TEST(ranges_that_overlap_are_damage)
{
	OP_AUTO(store_scene_free) struct store_scene scene;

	store_scene_make(&scene);
	store_scene_add_slice(store_scene_samples(&scene, 4, 5, 9));
	assert_verdict(1, 1, ALL_SAMPLES, "5.slice: its sequence numbers overlap those of");
}

START_TEST(overlap_beside_a_file_that_cannot_be_opened_is_not_taken_for_a_race)
{
	OP_AUTO(store_scene_free) struct store_scene scene;
	OP_AUTO(op_buffer_free) struct op_buffer heard = { 0 };
	OP_AUTO(tally_free) struct tally found = { 0 };

	store_scene_make(&scene);
	store_scene_add_slice(store_scene_samples(&scene, 4, 9, 9));
	if (_i)
		require_ok(symlink("nowhere", SCENE_SESSION "/0000000007-0000000007.slice"));
	else
		write_text(SCENE_SESSION "/0000000007.1.live", "damaged");
	tally_session(&found, SCENE_SESSION, warner_into(&heard));
	ck_assert_uint_eq(found.stats.of[ODB_STORED], ALL_SAMPLES);
	assert_verdict(2, 1, ALL_SAMPLES, "overlap");
}

START_TEST(missing_images_are_notes_and_symbols_stand_in_for_a_copy)
{
	OP_AUTO(store_scene_free) struct store_scene scene;

	store_scene_make(&scene);
	require_ok(unlink(scene.files[SCENE_COPY].path));
	require_ok(unlink(scene.files[SCENE_JIT_LOG].path));
	assert_verdict(0, 1, ALL_SAMPLES, "");
	require_ok(unlink(scene.files[SCENE_FILE_SYMBOLS].path));
	assert_verdict(0, 2, ALL_SAMPLES, "nothing is kept of /gone/program");
	require_ok(unlink(scene.files[SCENE_KERNEL_SYMBOLS].path));
	require_ok(rmdir("s/images"));
	assert_verdict(0, 3, ALL_SAMPLES, "kernel code has no names");
}

START_TEST(leftovers_are_notes_and_go_unsaid_while_a_recorder_lives)
{
	OP_AUTO(store_scene_free) struct store_scene scene;
	char pid[16];

	store_scene_make(&scene);
	write_text(SCENE_SESSION "/.new-0000000006-0000000006.slice", "half");
	write_text("s/images/.new-77", "half");
	write_text("s/images/00000000000000000000000000000009.file", "never synced");
	write_text(SCENE_SESSION "/0000000005.0.live.damaged", "set aside");
	assert_verdict(0, 5, ALL_SAMPLES, ".new-77: it was being written");
	snprintf(pid, sizeof(pid), "%d", getpid());
	write_text("s/lock", pid);
	assert_verdict(0, 2, ALL_SAMPLES, "it was damaged");
	require_ok(chmod("s/images/00000000000000000000000000000009.file", 0400));
	assert_verdict(1, 1, ALL_SAMPLES, "no sample refers to it");
}

START_TEST(what_is_no_file_is_damage_and_does_not_block)
{
	OP_AUTO(store_scene_free) struct store_scene scene;

	store_scene_make(&scene);

	const char *path = scene.files[_i].path;

	for (int kind = 0; kind < 3; kind++) {
		require_ok(remove(path));
		require_ok(!kind       ? mkfifo(path, 0600)
			   : kind == 1 ? mkdir(path, 0700)
				       : symlink("nowhere", path));

		OP_AUTO(verification_free) struct verification found = verify_scene();

		ck_assert_uint_eq(found.verdict.flaws[ODB_DAMAGE], 1);
		assert_contains(op_buffer_text(&found.lines), path);
	}
}

void add_verify_tests(TCase *tests)
{
	tcase_add_test(tests, sound_store_has_every_file_checked);
	tcase_add_loop_test(tests, any_changed_byte_of_a_sealed_file_is_found, 0, SCENE_TABLE);
	tcase_add_loop_test(tests, any_changed_byte_of_a_sealed_file_is_found, SCENE_TABLE + 1,
			    SCENE_FILES);
	tcase_add_loop_test(tests, numbers_that_do_not_add_up_are_damage, 0, 3);
	tcase_add_test(tests, replaced_files_are_harmless_unless_they_have_more);
	tcase_add_test(tests, damaged_rollup_gives_way_to_what_it_replaced);
	tcase_add_test(tests, ranges_that_overlap_are_damage);
	tcase_add_loop_test(
		tests, overlap_beside_a_file_that_cannot_be_opened_is_not_taken_for_a_race, 0, 2);
	tcase_add_test(tests, missing_images_are_notes_and_symbols_stand_in_for_a_copy);
	tcase_add_test(tests, leftovers_are_notes_and_go_unsaid_while_a_recorder_lives);
	tcase_add_loop_test(tests, what_is_no_file_is_damage_and_does_not_block, 0, SCENE_FILES);
}
