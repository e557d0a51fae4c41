/* What a roll-up keeps of its slices, and what it may give up. */
#include "libdb/odb_merge.h"
#include "libdb/odb_rollup.h"
#include "tests/unit/chronicle.h"
#include "tests/unit/subjects.h"

enum { SLICES = 6, BUSY = 3000, SERVER_SAMPLES = SLICES * BUSY / 3 };

#define SERVER "1 thread /bin/server {/web|run 1} "
#define SERVER_STACK SERVER "/bin/server+100;/bin/server+200;/bin/server+300"

struct scene {
	/* The slices added up without any folding, and the roll-up as it is read back. */
	struct odb_samples exact;
	struct odb_samples rolled;
	struct tally moments;
	size_t size;
};

static void scene_free(struct scene *scene)
{
	odb_samples_free(&scene->exact);
	odb_samples_free(&scene->rolled);
	tally_free(&scene->moments);
}

static void add_up(struct odb_samples *sum, const struct odb_samples *more, bool is_flat)
{
	struct odb_counter counter = { .event = more->counters.items[0].event };

	require(sum->counters.count || op_array_push(&sum->counters, counter));
	require_ok(odb_samples_merge(sum, more,
				     &(struct odb_selection){ .without_callers = is_flat }));
	require_ok(odb_samples_compact(sum));
}

static void finish(struct odb_rollup *rollup, struct scene *scene)
{
	OP_AUTO(op_buffer_free) struct op_buffer file = { 0 };
	struct odb_entry entry;
	struct op_error error;

	require_ok(odb_rollup_finish(rollup, &file, &entry));
	odb_samples_free(&scene->rolled);
	require_ok(odb_slice_decode(op_cursor_over(file.data, file.size), &scene->rolled, &error));
	scene->size = file.size;
}

static void roll_up(struct scene *scene, uint64_t first, size_t samples, size_t size, bool is_flat)
{
	OP_AUTO(odb_rollup_free)
	struct odb_rollup rollup = { OP_MINUTE, size, is_flat, &chronicle_outliner };

	for (uint64_t sequence = first; sequence < first + SLICES; sequence++) {
		OP_AUTO(odb_samples_free) struct odb_samples slice = { 0 };

		chronicle_slice(&slice, sequence, samples);
		chronicle_tally_moments(&scene->moments, &slice);
		add_up(&scene->exact, &slice, false);
		require(odb_rollup_takes(&rollup, &slice));
		require_ok(odb_rollup_add(&rollup, &slice));
	}
	finish(&rollup, scene);
}

static void assert_totals_are_exact(struct scene *scene)
{
	OP_AUTO(odb_samples_free) struct odb_samples flat = { 0 };
	OP_AUTO(tally_free) struct tally model = { 0 };
	OP_AUTO(tally_free) struct tally stacks = { 0 };
	OP_AUTO(tally_free) struct tally leaves = { 0 };
	OP_AUTO(tally_free) struct tally moments = { 0 };

	add_up(&flat, &scene->rolled, true);
	chronicle_tally_images(&model, &scene->exact);
	chronicle_tally_images(&stacks, &scene->rolled);
	chronicle_tally_images(&leaves, &flat);
	chronicle_tally_moments(&moments, &scene->rolled);
	assert_same_tally(&stacks, &model);
	assert_same_tally(&leaves, &model);
	assert_same_tally(&moments, &scene->moments);
	ck_assert_mem_eq(&scene->rolled.counters.items[0].stats,
			 &scene->exact.counters.items[0].stats, sizeof(struct odb_stats));
}

static void tally_functions(struct tally *tally, const struct odb_samples *samples)
{
	OP_AUTO(odb_samples_free) struct odb_samples flat = { 0 };
	char key[64];

	add_up(&flat, samples, true);
	OP_FOR_EACH (count, &flat.counters.items[0].counts[ODB_STACKS]) {
		const struct odb_frame *frame = odb_samples_leaf(&flat, count->node);

		snprintf(key, sizeof(key), "%s %" PRIu64, flat.images.items[frame->image].name,
			 frame->offset / CHRONICLE_FUNCTION_SIZE);
		tally_add(tally, frame->span == ODB_ANYWHERE ? "anywhere" : key, count->samples,
			  count->weight);
	}
}

/* For each path of calls, the samples below it. */
static void tally_callers(struct tally *tally, const struct odb_samples *samples)
{
	OP_AUTO(op_buffer_free) struct op_buffer key = { 0 };

	OP_FOR_EACH (count, &samples->counters.items[0].counts[ODB_STACKS]) {
		for (uint32_t end = samples->nodes.items[count->node].caller; end != ODB_NONE;
		     end = samples->nodes.items[end].caller) {
			key.size = 0;
			for (uint32_t node = end; node != ODB_NONE;
			     node = samples->nodes.items[node].caller)
				op_buffer_printf(
					&key, "%s+%" PRIx64 " ",
					samples->images
						.items[odb_samples_leaf(samples, node)->image]
						.name,
					odb_samples_leaf(samples, node)->offset);
			tally_add(tally, op_buffer_text(&key), count->samples, count->weight);
		}
	}
}

START_TEST(what_fits_is_kept_exactly)
{
	OP_AUTO(scene_free) struct scene scene = { 0 };
	OP_AUTO(tally_free) struct tally model = { 0 };
	OP_AUTO(tally_free) struct tally found = { 0 };

	roll_up(&scene, 1 + SLICES * (uint64_t)_i, 200, 64 << 10, false);
	tally_samples(&model, &scene.exact);
	tally_samples(&found, &scene.rolled);
	assert_same_tally(&found, &model);
	assert_totals_are_exact(&scene);
	ck_assert_uint_eq(scene.rolled.moments.count, SLICES);
}
END_TEST

START_TEST(folding_keeps_totals_and_what_is_common)
{
	OP_AUTO(scene_free) struct scene scene = { 0 };
	OP_AUTO(tally_free) struct tally found = { 0 };
	size_t size = (size_t)4096 << _i;

	roll_up(&scene, 1 + SLICES * (uint64_t)_i, BUSY, size, false);
	ck_assert_uint_le(scene.size, size);
	ck_assert_uint_ge(scene.size, size / 4);
	assert_totals_are_exact(&scene);
	tally_samples(&found, &scene.rolled);
	ck_assert_uint_eq(tally_of(&found, SERVER_STACK), SERVER_SAMPLES);
}
END_TEST

START_TEST(functions_outlast_their_stacks)
{
	OP_AUTO(scene_free) struct scene scene = { 0 };
	OP_AUTO(tally_free) struct tally model = { 0 };
	OP_AUTO(tally_free) struct tally found = { 0 };

	roll_up(&scene, 1, BUSY, 32 << 10, _i);
	require(scene.rolled.nodes.count < scene.exact.nodes.count / 2);
	tally_functions(&model, &scene.exact);
	tally_functions(&found, &scene.rolled);
	assert_same_tally(&found, &model);
	assert_totals_are_exact(&scene);
}
END_TEST

START_TEST(folding_invents_no_caller_and_takes_nothing_from_a_common_one)
{
	OP_AUTO(scene_free) struct scene scene = { 0 };
	OP_AUTO(tally_free) struct tally model = { 0 };
	OP_AUTO(tally_free) struct tally found = { 0 };
	const char *common = "/bin/compiler+0 /bin/compiler+0 ";

	roll_up(&scene, 1, BUSY / 4, 4096, false);
	tally_callers(&model, &scene.exact);
	tally_callers(&found, &scene.rolled);
	for (size_t i = 0; i < found.lines.count; i += 7)
		require(tally_of(&found, found.lines.items[i].key) <=
			tally_of(&model, found.lines.items[i].key));
	ck_assert_uint_gt(tally_of(&model, common), 50);
	ck_assert_uint_eq(tally_of(&found, common), tally_of(&model, common));
}
END_TEST

START_TEST(shed_stacks_say_that_they_are_cut)
{
	OP_AUTO(scene_free) struct scene scene = { 0 };
	OP_AUTO(tally_free) struct tally found = { 0 };

	roll_up(&scene, 1, BUSY, 8192, true);
	tally_samples(&found, &scene.rolled);
	ck_assert_uint_eq(tally_of(&found, SERVER "[truncated]+2;/bin/server+300"), SERVER_SAMPLES);
	OP_FOR_EACH (line, &found.lines)
		assert_contains(line->key, " [truncated]+2;");
}
END_TEST

START_TEST(totals_keep_the_processes_that_stacks_give_up)
{
	OP_AUTO(scene_free) struct scene scene = { 0 };
	const struct odb_samples *rolled = &scene.rolled;

	roll_up(&scene, 1, BUSY, 32 << 10, false);
	OP_FOR_EACH (count, &rolled->counters.items[0].counts[ODB_STACKS]) {
		const struct odb_context *who = &rolled->contexts.items[count->context];

		require(who->tgid == 1 ||
			(who->tgid == ODB_NONE && !*odb_labels_of(rolled, who).cmdline));
	}
	OP_FOR_EACH (total, &rolled->counters.items[0].totals) {
		const struct odb_context *who = &rolled->contexts.items[total->context];

		require(who->tgid != ODB_NONE && *odb_labels_of(rolled, who).cmdline);
	}
}
END_TEST

/* Enough to be folded while they are still being added. */
START_TEST(rollups_roll_up_again)
{
	OP_AUTO(scene_free) struct scene scene = { 0 };
	OP_AUTO(odb_rollup_free)
	struct odb_rollup rollup = { 10 * OP_MINUTE, 4 * 8192, false, &chronicle_outliner };

	for (uint64_t first = 1; first < 4 * SLICES; first += SLICES) {
		roll_up(&scene, first, 2 * BUSY, 1 << 20, false);
		require(odb_rollup_takes(&rollup, &scene.rolled));
		require_ok(odb_rollup_add(&rollup, &scene.rolled));
		ck_assert_uint_lt(rollup.sum.nodes.count, 2 * scene.rolled.nodes.count);
	}
	finish(&rollup, &scene);
	assert_totals_are_exact(&scene);
	ck_assert_uint_eq(scene.rolled.moments.count, 4 * SLICES);
}
END_TEST

/* Few stacks and few processes, but each process has each stack. */
START_TEST(processes_that_share_their_stacks_are_folded_early_too)
{
	enum { PROCESSES = 100, STACKS = 200 };
	OP_AUTO(odb_rollup_free)
	struct odb_rollup rollup = { OP_HOUR, 16 << 10, false, &chronicle_outliner };

	for (uint32_t sequence = 1; sequence <= 20; sequence++) {
		OP_AUTO(odb_samples_free) struct odb_samples slice = { 0 };
		struct odb_count count = { .samples = 1 };

		chronicle_slice(&slice, sequence, 0);
		for (uint32_t i = 0; i < PROCESSES * STACKS; i++) {
			struct odb_context who = { .tgid = sequence * PROCESSES + i / STACKS };

			require_ok(odb_samples_context(&slice, &who, &count.context));
			require_ok(odb_samples_node(&slice, ODB_NONE,
						    (struct odb_frame){ .offset = i % STACKS },
						    &count.node));
			require(op_array_push(&slice.counters.items[0].counts[ODB_STACKS], count));
		}
		require_ok(odb_rollup_add(&rollup, &slice));
		ck_assert_uint_lt(rollup.sum.counters.items[0].counts[ODB_STACKS].count, 160000);
	}
}
END_TEST

/* Add slices in which so many cgroups have a sample each, beside the usual ones. */
static void add_crowded(struct odb_rollup *rollup, uint64_t slices, uint32_t cgroups)
{
	struct rng rng = { 1 };

	for (uint64_t sequence = 1; sequence <= slices; sequence++) {
		OP_AUTO(odb_samples_free) struct odb_samples slice = { 0 };

		chronicle_slice(&slice, sequence, 30);
		for (uint32_t i = 0; i < cgroups; i++) {
			struct odb_count count = { .samples = 1, .weight = rng_below(&rng, 100) };
			struct odb_context who = { .application = 1 };
			char cgroup[16];

			snprintf(cgroup, sizeof(cgroup), "/%u", i);
			require_ok(odb_samples_labels(
				&slice, (struct odb_labels){ cgroup, "", NULL }, &who.labels));
			require_ok(odb_samples_context(&slice, &who, &count.context));
			require(op_array_push(&slice.counters.items[0].counts[ODB_STACKS], count));
		}
		require_ok(odb_rollup_add(rollup, &slice));
	}
}

START_TEST(functions_stay_when_the_totals_alone_are_too_large)
{
	OP_AUTO(scene_free) struct scene scene = { 0 };
	OP_AUTO(tally_free) struct tally found = { 0 };
	OP_AUTO(odb_rollup_free)
	struct odb_rollup rollup = { 10 * OP_MINUTE, 8192, _i, &chronicle_outliner };

	add_crowded(&rollup, 60, 1000);
	finish(&rollup, &scene);
	ck_assert_uint_gt(scene.size, 4 * rollup.size);
	tally_functions(&found, &scene.rolled);
	ck_assert_uint_ge(tally_of(&found, "/bin/server 3"), 60 * 10);
	ck_assert_uint_gt(found.lines.count, 20);
}
END_TEST

/* Folding asks for the function of each exact frame that it meets. */
static void count_folds(void *folds, const struct odb_image *image, struct odb_frame *frame)
{
	*(size_t *)folds += image->id.low == 1 && frame->offset == 3 * CHRONICLE_FUNCTION_SIZE;
}

START_TEST(totals_that_cannot_be_folded_are_not_tried_at_each_slice)
{
	size_t folds = 0;
	struct odb_outliner outliner = { count_folds, .context = &folds };
	OP_AUTO(odb_rollup_free) struct odb_rollup rollup = { OP_DAY, 8192, false, &outliner };

	add_crowded(&rollup, 100, 1000);
	ck_assert_uint_ge(folds, 1);
	ck_assert_uint_le(folds, 3);
}
END_TEST

START_TEST(notes_on_a_part_of_the_moments_are_in_proportion)
{
	OP_AUTO(scene_free) struct scene scene = { 0 };
	OP_AUTO(odb_samples_free) struct odb_samples part = { 0 };
	uint64_t stamps[SLICES];

	roll_up(&scene, 1, 100, 64 << 10, false);
	scene.rolled.counters.items[0].stats.of[ODB_UNMAPPED_SAMPLES] = SLICES * 30;
	scene.rolled.counters.items[0].stats.of[ODB_SLOWED_SAMPLES] = SLICES * 100;
	for (int i = 0; i < SLICES; i++)
		stamps[i] = i <= _i ? 0 : ODB_SKIPPED;
	require(op_array_push(&part.counters, (struct odb_counter){ 0 }));
	require_ok(odb_samples_merge(&part, &scene.rolled,
				     &(struct odb_selection){ .moment_stamps = stamps }));

	const uint64_t *of = part.counters.items[0].stats.of;

	ck_assert_uint_eq(of[ODB_STORED], (_i + 1) * 100);
	ck_assert_uint_eq(of[ODB_SLOWED_SAMPLES], (_i + 1) * 100);
	ck_assert_uint_eq(of[ODB_UNMAPPED_SAMPLES], (_i + 1) * 30);
	ck_assert_uint_eq(of[ODB_LOST_RING_FULL], SLICES);
	ck_assert_uint_eq(of[ODB_RECEIVED], of[ODB_STORED] + SLICES);
}
END_TEST

START_TEST(short_slices_share_a_moment)
{
	OP_AUTO(scene_free) struct scene scene = { 0 };
	OP_AUTO(odb_rollup_free)
	struct odb_rollup rollup = { OP_MINUTE, 1 << 20, false, &chronicle_outliner };

	for (uint64_t second = 0; second < 25; second++) {
		OP_AUTO(odb_samples_free) struct odb_samples slice = { 0 };

		chronicle_slice(&slice, second + 1, 3);
		slice.info.end = (slice.info.start = second * OP_SECOND) + OP_SECOND;
		slice.info.wall_start = CHRONICLE_START + slice.info.start;
		slice.info.wall_end = CHRONICLE_START + slice.info.end;
		require_ok(odb_rollup_add(&rollup, &slice));
	}
	finish(&rollup, &scene);
	chronicle_tally_moments(&scene.moments, &scene.rolled);
	ck_assert_uint_eq(tally_of(&scene.moments, "10 /bin/server /web"), 10);
	ck_assert_uint_eq(tally_of(&scene.moments, "20 /bin/server /web"), 10);
	ck_assert_uint_eq(tally_of(&scene.moments, "25 /bin/server /web"), 5);
}
END_TEST

START_TEST(rollup_covers_no_gap_reboot_step_or_change_of_rate)
{
	OP_AUTO(odb_samples_free) struct odb_samples first = { 0 };
	OP_AUTO(odb_samples_free) struct odb_samples next = { 0 };
	OP_AUTO(odb_rollup_free)
	struct odb_rollup rollup = { OP_MINUTE, 1 << 20, false, &chronicle_outliner };

	chronicle_slice(&first, 1, 3);
	chronicle_slice(&next, 2, 3);
	require_ok(odb_rollup_add(&rollup, &first));
	require(odb_rollup_takes(&rollup, &next));
	next.info.start += _i == 0 ? OP_SECOND : 0;
	next.info.wall_start += _i == 0 ? OP_SECOND : _i == 1 ? 0 - OP_SECOND : 0;
	next.info.boot_id[0] += _i == 2;
	next.counters.items[0].event.period += _i == 3;
	require(!odb_rollup_takes(&rollup, &next));
}
END_TEST

START_TEST(leaves_beyond_their_stacks_are_damage)
{
	OP_AUTO(scene_free) struct scene scene = { 0 };
	OP_AUTO(odb_samples_free) struct odb_samples read = { 0 };
	OP_AUTO(op_buffer_free) struct op_buffer file = { 0 };
	struct op_error error;

	roll_up(&scene, 1, BUSY, 32 << 10, false);
	scene.rolled.counters.items[0].counts[ODB_LEAVES].items[0].samples++;
	require_ok(odb_slice_encode(&scene.rolled, &file));
	ck_assert_int_eq(odb_slice_decode(op_cursor_over(file.data, file.size), &read, &error),
			 -EBADMSG);
}
END_TEST

START_TEST(names_parse_back_and_nothing_else_does)
{
	static const char *const wrong[] = {
		"0000000000-0000000001.slice",
		"0000000002-0000000001.slice",
		"000000001-0000000001.slice",
		"00000000001.0.live",
		"0000000001.00.live",
		"0000000001-0000000002.slice~",
		"0000000001-0000000002.rollup",
		"0000000001-0000000002.9-8.1000.rollup",
		"0000000001-0000000002.8-9.slice",
		"99999999999999999999.0.live",
	};
	static const struct odb_entry right[] = {
		{ 1, 1, ODB_ENTRY_LIVE, .counter = 23 },
		{ 12345678901, 12345678901, .kind = ODB_ENTRY_DAMAGED },
		{ 3, 4, .kind = ODB_ENTRY_SLICE },
		{ 3, 9, ODB_ENTRY_FLAT, 0, 0, 5, OP_SECOND },
		{ INT64_MAX, INT64_MAX, ODB_ENTRY_ROLLUP, 0, INT64_MAX, INT64_MAX, OP_DAY },
	};
	struct odb_entry entry;

	for (size_t i = 0; i < OP_COUNT_OF(wrong); i++)
		ck_assert_msg(!odb_entry_parse(wrong[i], &entry), "%s", wrong[i]);
	for (size_t i = 0; i < OP_COUNT_OF(right); i++) {
		require(odb_entry_parse(odb_entry_name(&right[i]).text, &entry));
		ck_assert_mem_eq(&entry, &right[i], sizeof(entry));
	}
}
END_TEST

void add_rollup_tests(TCase *tests)
{
	add_seeded_test(tests, what_fits_is_kept_exactly, 2);
	add_seeded_test(tests, folding_keeps_totals_and_what_is_common, 4);
	tcase_add_loop_test(tests, functions_outlast_their_stacks, false, true + 1);
	tcase_add_test(tests, folding_invents_no_caller_and_takes_nothing_from_a_common_one);
	tcase_add_test(tests, shed_stacks_say_that_they_are_cut);
	tcase_add_test(tests, totals_keep_the_processes_that_stacks_give_up);
	tcase_add_test(tests, rollups_roll_up_again);
	tcase_add_test(tests, processes_that_share_their_stacks_are_folded_early_too);
	tcase_add_loop_test(tests, functions_stay_when_the_totals_alone_are_too_large, false,
			    true + 1);
	tcase_add_test(tests, totals_that_cannot_be_folded_are_not_tried_at_each_slice);
	tcase_add_loop_test(tests, notes_on_a_part_of_the_moments_are_in_proportion, 0, SLICES);
	tcase_add_test(tests, short_slices_share_a_moment);
	tcase_add_loop_test(tests, rollup_covers_no_gap_reboot_step_or_change_of_rate, 0, 4);
	tcase_add_test(tests, leaves_beyond_their_stacks_are_damage);
	tcase_add_test(tests, names_parse_back_and_nothing_else_does);
}
