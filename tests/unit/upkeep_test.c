/* A store under upkeep: what stays, what goes and in which order, whoever is reading or dying. */
#include <signal.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "libdb/odb_fence.h"
#include "libdb/odb_store.h"
#include "tests/unit/chronicle.h"
#include "tests/unit/subjects.h"
#include "tests/unit/writer.h"

#define CURRENT "store/samples/current"

enum { QUIET = 6, BUSY = 1500, COPY_SIZE = 100 << 10 };

struct scene {
	struct odb_store *store;
	struct odb_upkeep upkeep;
	struct odb_chores chores;
	struct odb_outlook outlook;
	/* An id that the recorder is using. */
	uint64_t in_use;
	int dir_fd;
};

static int discard(void *context, struct op_id id)
{
	const struct scene *scene = context;

	if (id.low == scene->in_use)
		return -EBUSY;
	for (enum odb_kept_kind kind = 0; kind < ODB_KEPT_KINDS; kind++)
		unlinkat(scene->store->images_fd, odb_kept_name(id, kind).text, 0);
	return 0;
}

struct path {
	char text[256];
};

static struct path kept_path(uint64_t id, enum odb_kept_kind kind)
{
	struct path path;

	snprintf(path.text, sizeof(path.text), "store/images/%s",
		 odb_kept_name((struct op_id){ id }, kind).text);
	return path;
}

static struct path slice_path(uint64_t sequence)
{
	struct path path;

	snprintf(path.text, sizeof(path.text), CURRENT "/%s",
		 odb_slice_name(sequence, sequence).text);
	return path;
}

static int shed(void *context, struct op_id id)
{
	(void)context;
	write_text(kept_path(id.low, ODB_KEPT_SYMBOLS).text, "symbols");
	return unlink(kept_path(id.low, ODB_KEPT_FILE).text);
}

static void scene_init(struct scene *scene)
{
	struct op_error error;

	require_ok(odb_store_open("store", (struct op_warner){ 0 }, &scene->store, &error));
	scene->dir_fd = odb_store_open_current(scene->store, &error);
	scene->chores = (struct odb_chores){
		.retention = { .tiers = { { OP_MINUTE, OP_MINUTE },
					  { 10 * OP_MINUTE, 5 * OP_MINUTE } },
			       .tier_count = 2 },
		.samples_fd = scene->store->samples_fd,
		.images_fd = scene->store->images_fd,
		.current = { scene->dir_fd, CURRENT, no_warnings() },
		.outliner = chronicle_outliner,
		.curator = { shed, discard, scene },
	};
}

static void scene_free(struct scene *scene)
{
	odb_upkeep_free(&scene->upkeep);
	close(scene->dir_fd);
	odb_store_close(scene->store);
}

/* A pass at the end of the slice @sequence. */
static void run_at(struct scene *scene, uint64_t sequence)
{
	scene->chores.wall_time = CHRONICLE_START + sequence * CHRONICLE_SLICE;
	require_ok(odb_upkeep_run(&scene->upkeep, &scene->chores, &scene->outlook));
}

static void keep_copy(uint64_t id)
{
	OP_AUTO(op_freep) char *bytes = calloc(1, COPY_SIZE);

	memset(bytes, 1, COPY_SIZE);
	write_bytes(kept_path(id, ODB_KEPT_FILE).text, bytes, COPY_SIZE);
}

static size_t count_copies(void)
{
	size_t count = 0;

	for (uint64_t id = 1; id <= CHRONICLE_IMAGES; id++)
		count += exists(kept_path(id, ODB_KEPT_FILE).text);
	return count;
}

/* "r1-6 s7": a letter for each file's kind, and its sequence numbers. */
static void assert_files(const struct scene *scene, const char *expected)
{
	OP_AUTO(odb_entries_free) odb_entries entries = { 0 };
	OP_AUTO(op_buffer_free) struct op_buffer text = { 0 };

	require_ok(odb_list(scene->dir_fd, &entries));
	OP_FOR_EACH (entry, &entries) {
		op_buffer_printf(&text, "%s%c%" PRIu64, text.size ? " " : "", "frsld"[entry->kind],
				 entry -> first);
		if (entry->last != entry->first)
			op_buffer_printf(&text, "-%" PRIu64, entry->last);
	}
	ck_assert_str_eq(op_buffer_text(&text), expected);
}

static uint64_t oldest_sequence(const struct scene *scene)
{
	OP_AUTO(odb_entries_free) odb_entries entries = { 0 };

	require_ok(odb_list(scene->dir_fd, &entries));
	return entries.items[0].first;
}

START_TEST(history_coarsens_with_age_on_the_clock)
{
	OP_AUTO(scene_free) struct scene scene = { 0 };
	uint64_t step = (uint64_t[]){ 1, 7, 98 }[_i];

	scene_init(&scene);
	for (uint64_t last = step; last <= 98; last += step) {
		chronicle_write(scene.dir_fd, last - step + 1, last, QUIET);
		run_at(&scene, last);
	}
	assert_files(&scene, "r1-30 r31-36 r37-42 r43-48 r49-54 r55-60 r61-66 r67-72 r73-78 r79-84 "
			     "r85-90 s91 s92 s93 s94 s95 s96 s97 s98");
	assert_chronicle(CURRENT, 1, 98, QUIET);
	ck_assert_uint_eq(scene.outlook.oldest, CHRONICLE_START);
}
END_TEST

struct follower {
	int dir_fd;
	uint64_t fence;
};

static void follow_meanwhile(void *context, const struct odb_image *image, struct odb_frame *frame)
{
	struct follower *follower = context;

	require_ok(odb_fence_avoid_claims(follower->dir_fd, &follower->fence));
	chronicle_outliner.widen(NULL, image, frame);
}

START_TEST(rollup_ends_at_a_fence_or_its_claim_moves_the_fence)
{
	OP_AUTO(scene_free) struct scene scene = { 0 };

	scene_init(&scene);
	require_ok(mkdirat(scene.store->samples_fd, ODB_FOLLOWERS_DIR, 0700));

	OP_AUTO(op_closep) int fd = openat(scene.store->samples_fd, ODB_FOLLOWERS_DIR, O_RDONLY);
	struct follower late = { scene.dir_fd, 4 };
	uint64_t afterwards = 4;

	require_ok(odb_fences_set(fd, "early", (uint64_t[]){ 0, 2 }));
	chronicle_write(scene.dir_fd, 1, 6, BUSY);
	scene.chores.max_memory = 1;
	scene.chores.outliner = (struct odb_outliner){ follow_meanwhile, .context = &late };
	run_at(&scene, 12);
	assert_files(&scene, "r1-2 r3-6");
	assert_chronicle(CURRENT, 1, 6, BUSY);
	ck_assert_uint_eq(late.fence, 6);
	require_ok(odb_fence_avoid_claims(scene.dir_fd, &afterwards));
	ck_assert_uint_eq(afterwards, 4);
}
END_TEST

START_TEST(rollups_go_around_what_cannot_be_read)
{
	OP_AUTO(scene_free) struct scene scene = { 0 };
	OP_AUTO(op_buffer_free) struct op_buffer heard = { 0 };

	scene_init(&scene);
	scene.chores.current.warner = warner_into(&heard);
	chronicle_write(scene.dir_fd, 1, 8, QUIET);
	chronicle_write(scene.dir_fd, 10, 12, QUIET);
	write_table(scene.dir_fd, 9, 0, NULL);
	require_ok(truncate(slice_path(3).text, 400));
	run_at(&scene, 30);
	assert_files(&scene, "r1-2 s3 r4-6 r7-8 l9 r10-12");
	assert_contains(op_buffer_text(&heard),
			"0000000003.slice is not rolled up: it is cut short");
	heard.size = 0;
	run_at(&scene, 100);
	assert_files(&scene, "r1-2 s3 r4-8 l9 r10-12");
	ck_assert_uint_eq(heard.size, 0);
}
END_TEST

START_TEST(replaced_slices_stay_while_their_rollup_is_damaged)
{
	OP_AUTO(scene_free) struct scene scene = { 0 };
	OP_AUTO(odb_entries_free) odb_entries entries = { 0 };

	scene_init(&scene);
	scene.chores.current.warner = (struct op_warner){ 0 };
	chronicle_write(scene.dir_fd, 1, 2, QUIET);
	run_at(&scene, 30);
	chronicle_write(scene.dir_fd, 1, 2, QUIET);
	require_ok(odb_list(scene.dir_fd, &entries));
	require_ok(fchdir(scene.dir_fd));
	if (_i)
		require_ok(truncate(odb_entry_name(entries.items).text, 100));
	require_ok(chdir("../../.."));
	run_at(&scene, 30);
	assert_files(&scene, _i ? "r1-2 s1 s2" : "r1-2");
}
END_TEST

START_TEST(old_samples_go_with_the_files_that_only_they_need)
{
	OP_AUTO(scene_free) struct scene scene = { 0 };

	scene_init(&scene);
	scene.chores.retention.keep = 3 * OP_MINUTE;
	for (uint64_t id = 1; id <= CHRONICLE_IMAGES + 2; id++)
		keep_copy(id);
	scene.in_use = CHRONICLE_IMAGES + 2;
	for (uint64_t sequence = 1; sequence <= 30; sequence++) {
		chronicle_write(scene.dir_fd, sequence, sequence, QUIET);
		run_at(&scene, sequence);
	}
	assert_chronicle(CURRENT, 13, 30, QUIET);
	ck_assert_uint_eq(count_copies(), CHRONICLE_IMAGES);
	require(!exists(kept_path(CHRONICLE_IMAGES + 1, ODB_KEPT_FILE).text));
	require(exists(kept_path(CHRONICLE_IMAGES + 2, ODB_KEPT_FILE).text));
	run_at(&scene, 100);
	assert_files(&scene, "");
	ck_assert_uint_eq(count_files("store/images"), 1);
}
END_TEST

START_TEST(clock_that_leaps_ahead_is_believed_only_after_an_hour)
{
	OP_AUTO(scene_free) struct scene scene = { 0 };
	uint64_t leap = 365 * OP_DAY / CHRONICLE_SLICE;
	uint64_t hour = OP_HOUR / CHRONICLE_SLICE;

	scene_init(&scene);
	scene.chores.retention.keep = OP_DAY;
	chronicle_write(scene.dir_fd, 1, 6, QUIET);
	run_at(&scene, leap);
	chronicle_write(scene.dir_fd, leap + 1, leap + 6, QUIET);
	run_at(&scene, leap + 6);
	ck_assert_uint_eq(oldest_sequence(&scene), 1);
	if (_i)
		scene.chores.steady_for = OP_HOUR;
	else
		chronicle_write(scene.dir_fd, leap + 7, leap + hour, QUIET);
	run_at(&scene, leap + hour);
	ck_assert_uint_eq(oldest_sequence(&scene), leap + 1);
}
END_TEST

START_TEST(samples_from_the_future_age_with_their_successors)
{
	OP_AUTO(scene_free) struct scene scene = { 0 };
	OP_AUTO(odb_samples_free) struct odb_samples slice = { 0 };

	scene_init(&scene);
	scene.chores.retention = (struct op_retention){ .keep = OP_HOUR };
	chronicle_slice(&slice, 2, QUIET);
	slice.info.wall_start += 1000 * OP_DAY;
	slice.info.wall_end += 1000 * OP_DAY;
	chronicle_store(scene.dir_fd, &slice);
	chronicle_write(scene.dir_fd, 1, 1, QUIET);
	chronicle_write(scene.dir_fd, 3, 4, QUIET);
	scene.chores.steady_for = OP_DAY;
	run_at(&scene, 361);
	assert_files(&scene, "s2 s3 s4");
	run_at(&scene, 363);
	assert_files(&scene, "s4");
}
END_TEST

static uint64_t bytes_in_use(const struct scene *scene)
{
	return odb_directory_bytes(scene->dir_fd, NULL) +
	       odb_directory_bytes(scene->store->images_fd, NULL) +
	       odb_directory_bytes(scene->store->samples_fd, NULL);
}

START_TEST(stacks_are_shed_first_then_binaries_then_time)
{
	OP_AUTO(scene_free) struct scene scene = { 0 };
	enum odb_shed worst = ODB_SHED_NOTHING;
	unsigned seen = 0;

	scene_init(&scene);
	for (uint64_t id = 1; id <= CHRONICLE_IMAGES; id++)
		keep_copy(id);
	chronicle_write(scene.dir_fd, 1, 48, BUSY);
	run_at(&scene, 48);
	for (uint64_t limit = 2 * bytes_in_use(&scene); limit > 70 << 10; limit -= limit / 10) {
		scene.chores.retention.max_disk = limit;
		run_at(&scene, 48);
		worst = scene.outlook.shed > worst ? scene.outlook.shed : worst;
		seen |= 1U << worst;
		ck_assert_uint_le(bytes_in_use(&scene), limit);
		ck_assert_uint_eq(scene.outlook.samples + scene.outlook.images,
				  bytes_in_use(&scene));
		require((count_copies() < CHRONICLE_IMAGES) == (worst >= ODB_SHED_BINARIES));
		require((oldest_sequence(&scene) > 1) == (worst == ODB_SHED_TIME));
		require(worst < ODB_SHED_TIME || !count_copies());
	}
	ck_assert_uint_eq(seen, 0xf);
	ck_assert_uint_eq(count_files("store/images"), CHRONICLE_IMAGES);
	assert_chronicle(CURRENT, oldest_sequence(&scene), 48, BUSY);
	ck_assert_uint_eq(scene.outlook.projected,
			  (49 - oldest_sequence(&scene)) * CHRONICLE_SLICE);
}
END_TEST

START_TEST(rollups_are_smaller_under_a_limit_on_memory)
{
	OP_AUTO(scene_free) struct scene scene = { 0 };

	scene_init(&scene);
	scene.chores.max_memory = _i ? 16 << 20 : 0;
	chronicle_write(scene.dir_fd, 1, 6, 3 * BUSY);
	run_at(&scene, 30);
	assert_files(&scene, "r1-6");
	ck_assert_int_eq(odb_directory_bytes(scene.dir_fd, NULL) <= 52 << 10, _i);
}
END_TEST

START_TEST(saved_sessions_are_neither_touched_nor_counted)
{
	OP_AUTO(scene_free) struct scene scene = { 0 };
	OP_AUTO(session_close)
	struct odb_session saved = { .dir_fd = -1 };

	scene_init(&scene);
	saved = session_open("store/samples/saved", no_warnings());
	for (uint64_t id = 1; id <= CHRONICLE_IMAGES; id++)
		keep_copy(id);
	chronicle_write(saved.dir_fd, 1, 12, BUSY);
	chronicle_write(scene.dir_fd, 13, 18, QUIET);
	scene.chores.retention.max_disk = COPY_SIZE;
	run_at(&scene, 100);
	assert_chronicle(CURRENT, 13, 18, QUIET);
	ck_assert_uint_gt(scene.outlook.saved, CHRONICLE_IMAGES * COPY_SIZE);
	scene.chores.retention.keep = OP_MINUTE;
	run_at(&scene, 100);
	assert_files(&scene, "");
	ck_assert_uint_eq(count_files("store/samples/saved"), 12);
	ck_assert_uint_eq(count_copies(), CHRONICLE_IMAGES);
}
END_TEST

START_TEST(saved_session_that_cannot_be_read_costs_no_history)
{
	OP_AUTO(scene_free) struct scene scene = { 0 };
	OP_AUTO(op_buffer_free) struct op_buffer heard = { 0 };
	uint64_t later = CHRONICLE_IMAGES + 2;

	scene_init(&scene);
	scene.chores.current.warner = warner_into(&heard);
	scene.chores.retention.max_disk = COPY_SIZE;
	require_ok(symlink("../../unmounted", "store/samples/moved"));
	keep_copy(1);
	keep_copy(CHRONICLE_IMAGES + 1);
	chronicle_write(scene.dir_fd, 1, 6, QUIET);
	run_at(&scene, 6);
	assert_chronicle(CURRENT, 1, 6, QUIET);
	assert_contains(op_buffer_text(&heard), "cannot read the saved session moved");

	heard.size = 0;
	keep_copy(later);
	run_at(&scene, 6);
	assert_chronicle(CURRENT, 1, 6, QUIET);
	ck_assert_uint_eq(heard.size, 0);
	require(!exists(kept_path(later, ODB_KEPT_FILE).text));
	require(exists(kept_path(1, ODB_KEPT_FILE).text));
	require(exists(kept_path(CHRONICLE_IMAGES + 1, ODB_KEPT_FILE).text));

	require_ok(mkdir("unmounted", 0700));
	run_at(&scene, 6);
	require(!exists(kept_path(CHRONICLE_IMAGES + 1, ODB_KEPT_FILE).text));
}
END_TEST

START_TEST(files_that_others_put_in_the_store_cost_no_history)
{
	OP_AUTO(scene_free) struct scene scene = { 0 };
	const char *path = (const char *[]){ "store/samples/incident.tar", "store/images/core",
					     "store/samples/" ODB_LOG_FILE ".old" }[_i];

	scene_init(&scene);
	scene.chores.retention.max_disk = COPY_SIZE;
	keep_copy(1);
	require_ok(rename(kept_path(1, ODB_KEPT_FILE).text, path));
	chronicle_write(scene.dir_fd, 1, 6, QUIET);
	run_at(&scene, 6);
	ck_assert_uint_eq(oldest_sequence(&scene), strstr(path, ODB_LOG_FILE) ? 6 : 1);
}
END_TEST

START_TEST(newer_format_is_left_alone_with_whatever_it_may_need)
{
	OP_AUTO(scene_free) struct scene scene = { 0 };

	scene_init(&scene);
	scene.chores.current.warner = (struct op_warner){ 0 };
	scene.chores.retention.keep = OP_MINUTE;
	keep_copy(CHRONICLE_IMAGES + 1);
	chronicle_write(scene.dir_fd, 1, 3, QUIET);

	OP_AUTO(op_buffer_free) struct op_buffer file = read_bytes(slice_path(2).text);

	file.data[8]++;
	write_bytes(slice_path(2).text, file.data, file.size);
	run_at(&scene, 100);
	assert_files(&scene, "s2");
	ck_assert_uint_eq(count_files("store/images"), 1);
}
END_TEST

START_TEST(projection_is_of_what_the_disk_will_hold)
{
	OP_AUTO(scene_free) struct scene scene = { 0 };
	uint64_t projected;

	scene_init(&scene);
	scene.chores.retention = (struct op_retention){ .max_disk = 256 << 10,
							.tiers = { { OP_MINUTE, OP_MINUTE } },
							.tier_count = 1 };
	chronicle_write(scene.dir_fd, 1, 30, QUIET);
	run_at(&scene, 30);
	projected = scene.outlook.projected;
	ck_assert_uint_eq(scene.outlook.shed, ODB_SHED_NOTHING);
	for (uint64_t last = 60; scene.outlook.shed != ODB_SHED_TIME; last += 30) {
		chronicle_write(scene.dir_fd, last - 29, last, QUIET);
		run_at(&scene, last);
	}
	require(projected > scene.outlook.projected * 3 / 4 &&
		projected < scene.outlook.projected * 5 / 4);
	scene.chores.retention.keep = 5 * OP_MINUTE;
	run_at(&scene, oldest_sequence(&scene) + 60);
	ck_assert_uint_eq(scene.outlook.projected, 5 * OP_MINUTE);
}
END_TEST

struct interloper {
	struct scene *scene;
	uint64_t after;
	uint64_t next;
};

static int roll_up_meanwhile(void *context, const struct odb_samples *samples)
{
	struct interloper *interloper = context;

	ck_assert_uint_eq(samples->info.first_sequence, interloper->next);
	interloper->next = samples->info.last_sequence + 1;
	if (samples->info.last_sequence == interloper->after)
		run_at(interloper->scene, 24);
	return 0;
}

START_TEST(reader_follows_a_rollup_or_is_told_to_start_over)
{
	OP_AUTO(scene_free) struct scene scene = { 0 };
	struct interloper interloper = { &scene, (uint64_t)_i, 1 };

	scene_init(&scene);
	chronicle_write(scene.dir_fd, 1, 20, QUIET);

	int err = odb_session_read(&scene.chores.current, roll_up_meanwhile, &interloper);

	ck_assert_int_eq(err, _i % 6 && _i < 18 ? -ESTALE : 0);
	ck_assert_uint_eq(interloper.next, err ? interloper.after + 1 : 21);
}
END_TEST

enum { KILLS = 200, LONGEST_LIFE = 60 };

/* Live tables are not of the chronicle's making, so these lives seal their own kind of slice. */
static void live_until_killed(uint64_t *sealed, size_t calls)
{
	struct scene scene = { 0 };

	die_within(calls);
	scene_init(&scene);
	scene.chores.retention = (struct op_retention){
		.tiers = { { OP_SECOND, 4 * OP_SECOND }, { 8 * OP_SECOND, 16 * OP_SECOND } },
		.tier_count = 2,
	};
	for (;;) {
		uint64_t sequence = odb_store_take_sequence(scene.store);

		write_table(scene.dir_fd, sequence, 0, NULL);
		require_ok(odb_session_seal(&scene.chores.current, sequence));
		*sealed = sequence;
		scene.chores.wall_time = (sequence + 1) * OP_SECOND;
		require_ok(odb_upkeep_run(&scene.upkeep, &scene.chores, &scene.outlook));
	}
}

START_TEST(kills_lose_nothing_and_double_nothing)
{
	uint64_t *sealed = mmap(NULL, sizeof(*sealed), PROT_READ | PROT_WRITE,
				MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	OP_AUTO(session_close) struct odb_session spare = session_open("spare", no_warnings());
	OP_AUTO(tally_free) struct tally model = { 0 };
	struct rng rng = { 4 };
	uint64_t modelled = 0;
	size_t with_leftovers = 0;

	for (int life = 0; life < KILLS; life++) {
		size_t calls = 1 + rng_below(&rng, LONGEST_LIFE);
		pid_t child = fork();
		int status;

		if (!child)
			live_until_killed(sealed, calls);
		require(waitpid(child, &status, 0) == child && WTERMSIG(status) == SIGKILL);
		if (!exists(CURRENT))
			continue;

		OP_AUTO(session_close)
		struct odb_session session = session_open(CURRENT, no_warnings());
		OP_AUTO(odb_history_free) struct odb_history history = { 0 };
		uint64_t last;

		require_ok(odb_session_last_sequence(session.dir_fd, &last));
		require(last >= *sealed);
		while (modelled < last)
			write_table(spare.dir_fd, ++modelled, 0, &model);
		require_ok(odb_session_clear(spare.dir_fd));
		assert_session_holds(CURRENT, &model);
		require_ok(odb_history_load(&history, session.dir_fd, 0, 0));
		OP_FOR_EACH (piece, &history.pieces)
			with_leftovers += piece->is_replaced;
	}
	ck_assert_uint_gt(modelled, KILLS);
	ck_assert_uint_gt(with_leftovers, 10);
}
END_TEST

void add_upkeep_tests(TCase *tests)
{
	tcase_add_loop_test(tests, history_coarsens_with_age_on_the_clock, 0, 3);
	tcase_add_test(tests, rollup_ends_at_a_fence_or_its_claim_moves_the_fence);
	tcase_add_test(tests, rollups_go_around_what_cannot_be_read);
	tcase_add_loop_test(tests, replaced_slices_stay_while_their_rollup_is_damaged, 0, 2);
	tcase_add_test(tests, old_samples_go_with_the_files_that_only_they_need);
	tcase_add_loop_test(tests, clock_that_leaps_ahead_is_believed_only_after_an_hour, 0, 2);
	tcase_add_test(tests, samples_from_the_future_age_with_their_successors);
	tcase_add_test(tests, stacks_are_shed_first_then_binaries_then_time);
	tcase_add_loop_test(tests, rollups_are_smaller_under_a_limit_on_memory, 0, 2);
	tcase_add_test(tests, saved_sessions_are_neither_touched_nor_counted);
	tcase_add_test(tests, saved_session_that_cannot_be_read_costs_no_history);
	tcase_add_loop_test(tests, files_that_others_put_in_the_store_cost_no_history, 0, 3);
	tcase_add_test(tests, newer_format_is_left_alone_with_whatever_it_may_need);
	tcase_add_test(tests, projection_is_of_what_the_disk_will_hold);
	tcase_add_loop_test(tests, reader_follows_a_rollup_or_is_told_to_start_over, 4, 20);
	tcase_add_test(tests, kills_lose_nothing_and_double_nothing);
}
