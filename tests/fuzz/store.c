/* The store's identity and settings. */
#include "libdb/odb_file.h"
#include "libdb/odb_store.h"
#include "libop/base/file.h"
#include "libop/control/settings.h"
#include "tests/fuzz/fuzz.h"

static void write_sealed(const char *path, const char *magic, struct op_cursor input)
{
	OP_AUTO(op_buffer_free) struct op_buffer file = { 0 };

	fuzz_seal(input, magic, &file);
	fuzz_write(path, bytes_of(&file));
}

static void seed_sealed(const char *path, const char *magic)
{
	OP_AUTO(op_buffer_free) struct op_buffer file = { 0 };

	expect(!op_read_file(AT_FDCWD, path, 1 << 20, &file));
	fuzz_seed_sealed(&file, magic);
}

/* No identity keeps a recorder from starting. */
static void run_identity(struct op_cursor input)
{
	struct odb_store *store;
	struct op_error error;

	write_sealed("store/samples/.store", "OPSSTORE", input);
	expect(!odb_store_open("store", (struct op_warner){ 0 }, &store, &error));
	expect(odb_store_take_sequence(store));
	odb_store_close(store);
}

static void seed_identity(void)
{
	const uint64_t identity[] = { 1, 2, 3, 4 };
	OP_AUTO(op_closep) int fd = fuzz_open_directory(".");

	expect(!odb_file_save_bytes(fd, "identity", "OPSSTORE",
				    op_cursor_over(identity, sizeof(identity))));
	seed_sealed("identity", "OPSSTORE");
}

static void run_settings(struct op_cursor input)
{
	OP_AUTO(op_buffer_free) struct op_buffer words = { 0 };
	struct op_settings settings;
	struct op_error error;

	write_sealed("store/samples/.settings", "OPSSETUP", input);
	op_settings_init(&settings);
	if (!odb_store_read_settings("store", &words, &error))
		op_settings_apply(&settings, op_words_of(&words), &error);
}

static void seed_settings(void)
{
	OP_AUTO(op_buffer_free) struct op_buffer words = { 0 };
	struct op_settings settings;
	struct op_error error;

	op_settings_init(&settings);
	op_settings_write(&settings, &words);
	expect(!odb_store_write_settings("store", &words, &error));
	seed_sealed("store/samples/.settings", "OPSSETUP");
}

const struct fuzz_target store_targets[] = {
	{ "identity-file", run_identity, seed_identity },
	{ "settings-file", run_settings, seed_settings },
	{ 0 },
};
