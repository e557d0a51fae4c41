/* images/ under a budget. */
#include <dlfcn.h>
#include <sys/stat.h>

#include "daemon/opd_copy.h"
#include "daemon/opd_functions.h"
#include "daemon/opd_keeper.h"
#include "libdb/odb_symbols.h"
#include "libop/elf/identity.h"
#include "tests/unit/subjects.h"
#include "tests/unit/support.h"

enum { BLOCK = 4096, SIZE = 256 * BLOCK, BUDGET = 10 * SIZE, USER = 4711 };

struct cellar {
	struct odb_store *store;
	struct opd_vault *vault;
};

static struct cellar cellar_create(uint64_t allowance)
{
	struct cellar cellar;
	struct op_error error;

	require_ok(odb_store_open("store", no_warnings(), &cellar.store, &error));
	require_ok(opd_vault_create(cellar.store, &cellar.vault));
	require_ok(opd_vault_join(cellar.vault, cellar.store));
	opd_vault_allow(cellar.vault, allowance, BUDGET);
	return cellar;
}

static void cellar_free(struct cellar *cellar)
{
	opd_vault_leave(cellar->vault, true);
	opd_vault_destroy(cellar->vault);
	odb_store_close(cellar->store);
}

static void original_close(struct opd_original *original)
{
	op_closep(&original->fd);
}

#define ORIGINAL OP_AUTO(original_close) struct opd_original

/* A library, padded to SIZE with this @letter. */
static struct opd_original original_of(const struct cellar *cellar, char letter, uint32_t user)
{
	char name[] = { letter, '\0' };
	Dl_info info;

	require(dladdr(dlsym(RTLD_DEFAULT, "XXH32"), &info));

	OP_AUTO(op_buffer_free) struct op_buffer content = read_bytes(info.dli_fname);
	size_t padding = SIZE - content.size;

	require(content.size < SIZE);
	memset(op_buffer_extend(&content, padding), letter, padding);
	write_bytes(name, content.data, content.size);

	struct opd_original original = { open(name, O_RDONLY | O_CLOEXEC), .user = user };

	require_ok(op_file_identity(original.fd, cellar->store->hash_seed, &original.id));
	return original;
}

static bool has(const struct cellar *cellar, struct op_id id, enum odb_kept_kind kind)
{
	return !faccessat(cellar->store->images_fd, odb_kept_name(id, kind).text, F_OK, 0);
}

static void shed(const struct cellar *cellar, struct op_id id)
{
	struct opd_functions *functions;

	require_ok(opd_functions_create(cellar->store->images_fd, &functions));
	require_ok(opd_functions_save(functions, id));
	opd_functions_destroy(functions);
	require_ok(opd_vault_shed(cellar->vault, id));
}

static void pass(const struct cellar *cellar)
{
	opd_vault_begin_pass(cellar->vault);
	require(opd_vault_renew(cellar->vault, NULL, 0));
}

static int count_run(void *count, const struct odb_run *run)
{
	*(size_t *)count += !strcmp(run->name, "XXH32");
	return 0;
}

START_TEST(what_does_not_fit_gets_its_symbols_saved)
{
	OP_AUTO(cellar_free) struct cellar cellar = cellar_create(SIZE + SIZE / 2);
	ORIGINAL first = original_of(&cellar, 'a', 0);
	ORIGINAL second = original_of(&cellar, 'b', 0);
	struct op_error error;
	size_t found = 0;

	/* One that others can write to is parsed from a snapshot. */
	require_ok(fchmod(second.fd, _i ? 0666 : 0600));
	ck_assert_int_eq(opd_copy_make(cellar.vault, &first), 1);
	ck_assert_int_eq(opd_copy_make(cellar.vault, &second), -ENOSPC);
	ck_assert_uint_eq(opd_vault_added(cellar.vault), SIZE);
	require_ok(opd_copy_symbols(cellar.vault, &second));
	ck_assert_uint_eq(opd_vault_added(cellar.vault), SIZE + BLOCK);
	require_ok(odb_symbols_read(cellar.store->images_fd, second.id,
				    &(struct odb_symbols_reader){ count_run, &found }, &error));
	ck_assert_uint_eq(found, 1);
	ck_assert_uint_eq(count_files("store/images"), 2);
}
END_TEST

START_TEST(no_symbols_are_saved_of_a_file_that_has_changed)
{
	OP_AUTO(cellar_free) struct cellar cellar = cellar_create(SIZE);
	ORIGINAL file = original_of(&cellar, 'a', 0);

	require_ok(truncate("a", SIZE - 1));
	ck_assert_int_eq(opd_copy_symbols(cellar.vault, &file), -ESTALE);
	ck_assert_uint_eq(count_files("store/images"), 0);
	ck_assert_uint_eq(opd_vault_added(cellar.vault), 0);
}
END_TEST

START_TEST(names_that_do_not_fit_are_reported)
{
	OP_AUTO(cellar_free) struct cellar cellar = cellar_create(0);
	ORIGINAL file = original_of(&cellar, 'a', 0);
	struct opd_booking log = { .kind = ODB_KEPT_JIT };

	ck_assert_int_eq(opd_copy_symbols(cellar.vault, &file), -ENOSPC);
	ck_assert(opd_vault_refuses_symbols(cellar.vault, 0));
	ck_assert_int_eq(opd_vault_reserve(cellar.vault, &log, 0, 3 * BLOCK), -ENOSPC);
	ck_assert_uint_eq(opd_vault_shortage(cellar.vault), 3 * BLOCK);
	ck_assert_uint_eq(count_files("store/images"), 0);
	opd_vault_allow(cellar.vault, BLOCK, BUDGET);
	require_ok(opd_copy_symbols(cellar.vault, &file));
	ck_assert_uint_eq(opd_vault_shortage(cellar.vault), 0);
}
END_TEST

START_TEST(file_that_is_being_written_counts_against_a_new_allowance)
{
	OP_AUTO(cellar_free) struct cellar cellar = cellar_create(4 * BLOCK);
	struct opd_booking slow = { .kind = ODB_KEPT_JIT };
	struct opd_booking other = slow;

	require_ok(opd_vault_reserve(cellar.vault, &slow, 0, 3 * BLOCK));
	opd_vault_allow(cellar.vault, 4 * BLOCK, BUDGET);
	ck_assert_int_eq(opd_vault_reserve(cellar.vault, &other, 0, 2 * BLOCK), -ENOSPC);
	opd_vault_settle(cellar.vault, &slow, (struct op_id){ 0 });
	require_ok(opd_vault_reserve(cellar.vault, &other, 0, 4 * BLOCK));
}
END_TEST

START_TEST(share_comes_back_as_files_go)
{
	OP_AUTO(cellar_free) struct cellar cellar = cellar_create(BUDGET);
	ORIGINAL a = original_of(&cellar, 'a', USER);
	ORIGINAL b = original_of(&cellar, 'b', USER);
	ORIGINAL c = original_of(&cellar, 'c', USER);
	ORIGINAL d = original_of(&cellar, 'd', USER);

	ck_assert_int_eq(opd_copy_make(cellar.vault, &a), 1);
	ck_assert_int_eq(opd_copy_make(cellar.vault, &b), 1);
	ck_assert_int_eq(opd_copy_make(cellar.vault, &c), -EDQUOT);
	shed(&cellar, a.id);
	ck_assert_int_eq(opd_copy_make(cellar.vault, &c), 1);
	ck_assert_int_eq(opd_copy_make(cellar.vault, &d), -EDQUOT);
	pass(&cellar);
	pass(&cellar);
	require_ok(opd_vault_delete(cellar.vault, b.id));
	ck_assert_int_eq(opd_copy_make(cellar.vault, &d), 1);
}
END_TEST

START_TEST(copy_that_was_just_found_is_not_deleted)
{
	OP_AUTO(cellar_free) struct cellar cellar = cellar_create(BUDGET);
	ORIGINAL file = original_of(&cellar, 'a', 0);

	ck_assert_int_eq(opd_copy_make(cellar.vault, &file), 1);
	require_ok(opd_copy_sync(cellar.vault, file.id));
	pass(&cellar);
	pass(&cellar);
	require_ok(opd_copy_make(cellar.vault, &file));
	ck_assert_int_eq(opd_vault_delete(cellar.vault, file.id), -EBUSY);
	/* However many passes there are, until the recorder has said what it still needs. */
	for (int i = 0; i < 3; i++)
		opd_vault_begin_pass(cellar.vault);
	ck_assert_int_eq(opd_vault_delete(cellar.vault, file.id), -EBUSY);
	require(opd_vault_renew(cellar.vault, NULL, 0));
	pass(&cellar);
	require_ok(opd_vault_delete(cellar.vault, file.id));
	ck_assert_uint_eq(count_files("store/images"), 0);
}
END_TEST

START_TEST(copy_is_shed_only_with_symbols_and_then_rests_for_a_day)
{
	OP_AUTO(cellar_free) struct cellar cellar = cellar_create(BUDGET);
	ORIGINAL file = original_of(&cellar, 'a', 0);
	struct timespec then = op_to_timespec(op_clock(CLOCK_REALTIME) - OP_DAY - OP_SECOND);

	ck_assert_int_eq(opd_copy_make(cellar.vault, &file), 1);
	ck_assert_int_eq(opd_vault_shed(cellar.vault, file.id), -ENOENT);
	shed(&cellar, file.id);
	require_ok(opd_copy_sync(cellar.vault, file.id));
	require_ok(opd_copy_make(cellar.vault, &file));
	ck_assert(!has(&cellar, file.id, ODB_KEPT_FILE) && has(&cellar, file.id, ODB_KEPT_SYMBOLS));
	require_ok(utimensat(cellar.store->images_fd, odb_kept_name(file.id, ODB_KEPT_SYMBOLS).text,
			     (struct timespec[]){ then, then }, 0));
	ck_assert_int_eq(opd_copy_make(cellar.vault, &file), 1);
	ck_assert(has(&cellar, file.id, ODB_KEPT_FILE));
}
END_TEST

START_TEST(keeper_holds_on_to_what_is_mapped_and_looks_again_for_the_rest)
{
	OP_AUTO(cellar_free) struct cellar cellar = cellar_create(BUDGET);
	OP_AUTO(opd_images_free) struct opd_images images = { 0 };
	struct opd_keeper keeper = { &images, .vault = cellar.vault };
	struct odb_image stored[] = { { "/mapped", { 1 }, .kind = ODB_IMAGE_FILE },
				      { "/gone", { 2 }, .kind = ODB_IMAGE_FILE } };

	require_ok(opd_images_init(&images, 1, ""));
	require_ok(opd_keeper_start(&keeper));

	struct opd_image *mapped = opd_image_hold(opd_images_add(&images, &stored[0]));
	struct opd_image *gone = opd_images_add(&images, &stored[1]);

	for (int i = 0; i < 4; i++) {
		opd_vault_begin_pass(cellar.vault);
		opd_keeper_poll(&keeper, 0);
		ck_assert_int_eq(opd_vault_delete(cellar.vault, stored[0].id), -EBUSY);
		ck_assert_int_eq(opd_vault_delete(cellar.vault, stored[1].id), i < 2 ? -EBUSY : 0);
	}
	ck_assert(mapped->keeping == OPD_KEPT && gone->keeping == OPD_UNKEPT);
	require(opd_keeper_free(&keeper));
}
END_TEST

void add_vault_tests(TCase *tests)
{
	tcase_add_loop_test(tests, what_does_not_fit_gets_its_symbols_saved, 0, 2);
	tcase_add_test(tests, no_symbols_are_saved_of_a_file_that_has_changed);
	tcase_add_test(tests, names_that_do_not_fit_are_reported);
	tcase_add_test(tests, file_that_is_being_written_counts_against_a_new_allowance);
	tcase_add_test(tests, share_comes_back_as_files_go);
	tcase_add_test(tests, copy_that_was_just_found_is_not_deleted);
	tcase_add_test(tests, copy_is_shed_only_with_symbols_and_then_rests_for_a_day);
	tcase_add_test(tests, keeper_holds_on_to_what_is_mapped_and_looks_again_for_the_rest);
}
