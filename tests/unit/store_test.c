/* The session directory: its lock, its named sessions, and the start after a crash. */
#include <errno.h>
#include <sys/stat.h>

#include "libdb/odb_store.h"
#include "tests/unit/subjects.h"
#include "tests/unit/writer.h"

#define SAMPLES "d/samples/"
#define CURRENT SAMPLES "current"

OP_DEFINE_CLEANUP(struct odb_store, odb_store_close)

static struct odb_store *open_store(struct op_warner warner)
{
	struct odb_store *store = NULL;
	struct op_error error;

	if (odb_store_open("d", warner, &store, &error))
		ck_abort_msg("%s", error.message);
	return store;
}

/* Add a slice to the current session. Returns its sequence number. */
static uint64_t record(struct odb_store *store, struct tally *model)
{
	struct op_error error;
	OP_AUTO(session_close)
	struct odb_session session = { odb_store_open_current(store, &error), CURRENT,
				       no_warnings() };
	uint64_t sequence = odb_store_take_sequence(store);

	write_table(session.dir_fd, sequence, 0, model);
	require_ok(odb_session_seal(&session, sequence));
	return sequence;
}

START_TEST(only_one_writer_holds_the_store)
{
	struct odb_store *first = open_store(no_warnings());
	struct odb_store *second = NULL;
	struct op_id id = first->id;
	struct op_error error;
	char holder[32];

	snprintf(holder, sizeof(holder), "pid %d", getpid());
	/* Twice, since a refused writer must leave the lock as it was. */
	for (int attempt = 0; attempt < 2; attempt++) {
		ck_assert_int_eq(odb_store_open("d", no_warnings(), &second, &error), -EBUSY);
		assert_contains(error.message, holder);
	}
	odb_store_close(first);
	second = open_store(no_warnings());
	ck_assert(op_id_is_set(id) && op_id_equal(second->id, id));
	odb_store_close(second);
}
END_TEST

START_TEST(directory_that_others_could_steer_is_refused)
{
	struct odb_store *store = NULL;
	struct op_error error;

	odb_store_close(open_store(no_warnings()));
	require_ok(chmod(SAMPLES, 0770));
	ck_assert_int_eq(odb_store_open("d", no_warnings(), &store, &error), -EPERM);
	require_ok(chmod(SAMPLES, 0750));
	require_ok(rename(CURRENT, SAMPLES "elsewhere"));
	require_ok(symlink("elsewhere", CURRENT));
	ck_assert_int_eq(odb_store_open("d", no_warnings(), &store, &error), -ENOTDIR);
}
END_TEST

START_TEST(next_start_seals_what_a_crash_left)
{
	OP_AUTO(tally_free) struct tally model = { 0 };
	OP_AUTO(op_buffer_free) struct op_buffer heard = { 0 };

	odb_store_close(open_store(no_warnings()));

	OP_AUTO(session_close) struct odb_session session = session_open(CURRENT, no_warnings());

	/* Slice 1 was published, and only the first of its tables removed. */
	write_table(session.dir_fd, 1, 0, &model);
	write_table(session.dir_fd, 1, 1, &model);
	require_ok(odb_session_seal(&session, 1));
	write_table(session.dir_fd, 1, 1, NULL);
	/* Slice 2 was being written, and the table of slice 3 being made. */
	write_table(session.dir_fd, 2, 0, &model);
	write_table(session.dir_fd, 2, 1, &model);
	write_text(CURRENT "/.new-0000000002-0000000002.slice", "half");
	write_text(CURRENT "/.new-0000000003.0.live", "");
	assert_session_holds(CURRENT, &model);

	OP_AUTO(odb_store_closep) struct odb_store *store = open_store(warner_into(&heard));

	assert_contains(op_buffer_text(&heard), "recovered 1 unsealed slice");
	ck_assert_uint_eq(count_files(CURRENT), 2);
	ck_assert_uint_gt(record(store, &model), 2);
	assert_session_holds(CURRENT, &model);
}
END_TEST

START_TEST(saving_moves_the_samples_and_overwrites_nothing)
{
	static const char *const bad_names[] = { "", ".", "..", ".store", "a/b" };
	OP_AUTO(odb_store_closep) struct odb_store *store = open_store(no_warnings());
	OP_AUTO(tally_free) struct tally saved = { 0 };
	OP_AUTO(tally_free) struct tally current = { 0 };
	struct op_error error;

	ck_assert_int_eq(odb_store_save(store, "monday", &error), 0);
	record(store, &saved);
	ck_assert_int_eq(odb_store_save(store, "monday", &error), 1);
	record(store, &current);
	ck_assert_int_eq(odb_store_save(store, "monday", &error), -EEXIST);
	for (size_t i = 0; i < OP_COUNT_OF(bad_names); i++)
		ck_assert_int_eq(odb_store_save(store, bad_names[i], &error), -EINVAL);
	assert_session_holds(SAMPLES "monday", &saved);
	assert_session_holds(CURRENT, &current);
}
END_TEST

START_TEST(reset_deletes_only_our_own_files)
{
	OP_AUTO(odb_store_closep) struct odb_store *store = open_store(no_warnings());
	struct op_error error;

	record(store, NULL);
	write_text(CURRENT "/0000000007.0.live.damaged", "");
	write_text(CURRENT "/0000000007.0.live.notes", "");
	require_ok(odb_store_reset(store, &error));
	ck_assert_uint_eq(count_files(CURRENT), 1);
	ck_assert(exists(CURRENT "/0000000007.0.live.notes"));
}
END_TEST

START_TEST(retiring_replaces_the_previous_session_unless_this_one_is_empty)
{
	OP_AUTO(odb_store_closep) struct odb_store *store = open_store(no_warnings());
	OP_AUTO(tally_free) struct tally model = { 0 };
	struct op_error error;

	record(store, NULL);
	require_ok(odb_store_retire(store, &error));
	record(store, &model);
	ck_assert_int_eq(odb_store_retire(store, &error), 1);
	require_ok(odb_store_retire(store, &error));
	assert_session_holds(SAMPLES "previous", &model);
}
END_TEST

START_TEST(sequence_numbers_are_never_reused)
{
	struct odb_store *store = open_store(no_warnings());
	struct rng rng = { 0 };
	struct op_error error;
	uint64_t last = 0;

	for (int step = 0; step < 100; step++) {
		uint64_t sequence = record(store, NULL);
		uint32_t action = rng_below(&rng, 4);

		ck_assert_uint_gt(sequence, last);
		last = sequence;
		if (action == 0)
			require(odb_store_save(store, odb_live_name(sequence, 0).text, &error) ==
				1);
		else if (action == 1)
			require_ok(odb_store_reset(store, &error));
		else if (action == 2)
			require(odb_store_retire(store, &error) >= 0);
		if (rng_below(&rng, 2)) {
			odb_store_close(store);
			store = open_store(no_warnings());
		}
	}
	odb_store_close(store);
}
END_TEST

void add_store_tests(TCase *tests)
{
	tcase_add_test(tests, only_one_writer_holds_the_store);
	tcase_add_test(tests, directory_that_others_could_steer_is_refused);
	tcase_add_test(tests, next_start_seals_what_a_crash_left);
	tcase_add_test(tests, saving_moves_the_samples_and_overwrites_nothing);
	tcase_add_test(tests, reset_deletes_only_our_own_files);
	tcase_add_test(tests, retiring_replaces_the_previous_session_unless_this_one_is_empty);
	tcase_add_test(tests, sequence_numbers_are_never_reused);
}
