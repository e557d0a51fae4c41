/* A file's saved symbols, and frames that are made coarser by them. */
#include <dlfcn.h>
#include <elf.h>
#include <sys/stat.h>

#include "daemon/opd_functions.h"
#include "daemon/opd_ranges.h"
#include "libdb/odb_images.h"
#include "libdb/odb_store.h"
#include "libdb/odb_symbols.h"
#include "libop/elf/identity.h"
#include "libop/symbols/binary.h"
#include "tests/unit/subjects.h"
#include "tests/unit/support.h"

OP_DEFINE_CLEANUP(struct op_binary, op_binary_close)

struct shelf {
	struct odb_store *store;
	struct opd_functions *functions;
	struct op_buffer content;
	struct odb_image image;
	char copy[128];
	char symbols[128];
};

static void shelf_free(struct shelf *shelf)
{
	opd_functions_destroy(shelf->functions);
	odb_store_close(shelf->store);
	op_buffer_free(&shelf->content);
}

static void next_pass(struct shelf *shelf)
{
	opd_functions_destroy(shelf->functions);
	require_ok(opd_functions_create(shelf->store->images_fd, &shelf->functions));
}

/* A store with a copy of @content, which it takes. */
static struct shelf shelf_with(struct op_buffer content)
{
	struct shelf shelf = { .content = content };
	struct op_error error;

	require_ok(odb_store_open("store", no_warnings(), &shelf.store, &error));
	write_bytes("original", content.data, content.size);
	shelf.image = (struct odb_image){ "/original", .hash_seed = shelf.store->hash_seed,
					  .kind = ODB_IMAGE_FILE };

	OP_AUTO(op_closep) int fd = open("original", O_RDONLY | O_CLOEXEC);

	require_ok(op_file_identity(fd, shelf.image.hash_seed, &shelf.image.id));
	snprintf(shelf.copy, sizeof(shelf.copy), "store/images/%s",
		 odb_kept_name(shelf.image.id, ODB_KEPT_FILE).text);
	snprintf(shelf.symbols, sizeof(shelf.symbols), "store/images/%s",
		 odb_kept_name(shelf.image.id, ODB_KEPT_SYMBOLS).text);
	require_ok(rename("original", shelf.copy));
	require_ok(chmod(shelf.copy, 0400));
	next_pass(&shelf);
	return shelf;
}

static struct op_buffer library(const char *function)
{
	Dl_info info;

	require(dladdr(dlsym(RTLD_DEFAULT, function), &info));
	return read_bytes(info.dli_fname);
}

static struct op_buffer with_symbols(void)
{
	return read_bytes("/proc/self/exe");
}

static struct op_buffer stripped(void)
{
	return library("gnu_get_libc_version");
}

static struct op_buffer without_sections(void)
{
	struct op_buffer file = library("XXH32");

	memset(file.data + offsetof(Elf64_Ehdr, e_shoff), 0, sizeof(Elf64_Off));
	return file;
}

static struct op_buffer embedded(void)
{
	OP_AUTO(op_buffer_free) struct op_buffer inner = library("XXH32");
	struct op_buffer file = { 0 };

	for (int i = 0; i < 2; i++) {
		size_t padding = 8192 - file.size % 4096;

		memset(op_buffer_extend(&file, padding), 'x', padding);
		op_buffer_add(&file, inner.data, inner.size);
	}
	return file;
}

static struct op_buffer (*const kinds[])(void) = { with_symbols, stripped, without_sections,
						   embedded };

struct comparison {
	struct op_binary *binary;
	uint64_t compared;
	size_t runs;
};

/* Every offset up to the run has no function, and every one in it has the run's. */
static int compare_run(void *context, const struct odb_run *run)
{
	struct comparison *comparison = context;
	struct op_function function;

	for (; comparison->compared < run->offset; comparison->compared++)
		require(op_binary_function(comparison->binary, comparison->compared, &function));
	for (; comparison->compared < run->offset + run->size; comparison->compared++) {
		require_ok(op_binary_function(comparison->binary, comparison->compared, &function));
		require(!strcmp(function.name ? function.name : "", run->name));
		require(function.offset == run->offset - run->before);
		require(function.size == run->before + run->size + run->after);
	}
	comparison->runs++;
	return 0;
}

START_TEST(saved_symbols_say_what_the_file_says_of_every_offset)
{
	OP_AUTO(shelf_free) struct shelf shelf = shelf_with(kinds[_i]());
	OP_AUTO(op_binary_closep) struct op_binary *binary = NULL;
	struct op_error error;

	require_ok(op_binary_open_alone(op_cursor_over(shelf.content.data, shelf.content.size),
					false, &binary));
	require_ok(opd_functions_save(shelf.functions, shelf.image.id));

	struct comparison comparison = { binary };

	require_ok(odb_symbols_read(shelf.store->images_fd, shelf.image.id,
				    &(struct odb_symbols_reader){ compare_run, &comparison },
				    &error));
	ck_assert_uint_gt(comparison.runs, 20);
	compare_run(&comparison, &(struct odb_run){ .offset = shelf.content.size });
}
END_TEST

START_TEST(widened_frame_is_the_run_of_its_function)
{
	OP_AUTO(shelf_free) struct shelf shelf = shelf_with(stripped());
	OP_AUTO(op_binary_closep) struct op_binary *binary = NULL;
	struct rng rng = { 1 };
	size_t widened = 0;

	require_ok(op_binary_open_alone(op_cursor_over(shelf.content.data, shelf.content.size),
					false, &binary));
	for (int i = 0; i < 5000; i++) {
		uint64_t offset = rng_below(&rng, shelf.content.size);
		struct odb_frame frame = { offset };
		struct op_function function;
		uint64_t end;

		opd_functions_widen(shelf.functions, &shelf.image, &frame);
		if (op_binary_run(binary, offset, &function, &end)) {
			require(frame.offset == offset && !frame.span);
			continue;
		}
		require(frame.offset <= offset && frame.offset + frame.span + 1 == end);
		widened += frame.offset == function.offset && frame.span == function.size - 1;
	}
	ck_assert_uint_gt(widened, 2000);
}
END_TEST

static bool widens_anything(struct shelf *shelf)
{
	bool has_widened = false;

	for (uint64_t offset = 0; offset < shelf->content.size; offset += 97) {
		struct odb_frame frame = { offset };

		opd_functions_widen(shelf->functions, &shelf->image, &frame);
		has_widened |= frame.span;
	}
	return has_widened;
}

static ino_t inode_of(const char *path)
{
	struct stat status;

	require_ok(stat(path, &status));
	return status.st_ino;
}

START_TEST(file_that_is_not_elf_is_parsed_once)
{
	struct op_buffer text = { 0 };

	op_buffer_printf(&text, "\177ELF, but only so far");

	OP_AUTO(shelf_free) struct shelf shelf = shelf_with(text);

	ck_assert(!widens_anything(&shelf));
	require_ok(link(shelf.symbols, "first"));
	next_pass(&shelf);
	ck_assert(!widens_anything(&shelf));
	require_ok(opd_functions_save(shelf.functions, shelf.image.id));
	ck_assert_uint_eq(inode_of(shelf.symbols), inode_of("first"));
	ck_assert_int_eq(opd_functions_save(shelf.functions, (struct op_id){ 1 }), -ENOENT);
}
END_TEST

START_TEST(damaged_copy_gives_no_symbols)
{
	OP_AUTO(shelf_free) struct shelf shelf = shelf_with(library("XXH32"));

	shelf.content.data[shelf.content.size / 2] ^= 1;
	require_ok(unlink(shelf.copy));
	write_bytes(shelf.copy, shelf.content.data, shelf.content.size);
	require_ok(opd_functions_save(shelf.functions, shelf.image.id));
	ck_assert(!widens_anything(&shelf));
}
END_TEST

START_TEST(symbols_that_are_cut_short_are_refused_and_saved_again)
{
	OP_AUTO(shelf_free) struct shelf shelf = shelf_with(library("XXH32"));
	struct op_error error;

	require_ok(opd_functions_save(shelf.functions, shelf.image.id));

	OP_AUTO(op_buffer_free) struct op_buffer whole = read_bytes(shelf.symbols);

	require_ok(chmod(shelf.symbols, 0600));
	for (size_t size = whole.size; size--;) {
		require_ok(truncate(shelf.symbols, size));
		require(odb_symbols_read(shelf.store->images_fd, shelf.image.id,
					 &(struct odb_symbols_reader){ 0 }, &error) == -EBADMSG);
	}
	require_ok(opd_functions_save(shelf.functions, shelf.image.id));
	require_ok(unlink(shelf.copy));
	ck_assert(widens_anything(&shelf));
}
END_TEST

static mode_t mode_of(const char *path)
{
	struct stat status;

	require_ok(stat(path, &status));
	return status.st_mode & ACCESSPERMS;
}

START_TEST(symbols_have_the_readers_of_the_copy)
{
	OP_AUTO(shelf_free) struct shelf shelf = shelf_with(library("XXH32"));
	struct op_error error;

	require_ok(opd_functions_save(shelf.functions, shelf.image.id));
	require_ok(odb_store_share(shelf.store, getegid(), &error));
	ck_assert_uint_eq(mode_of(shelf.symbols), 0400);
	require_ok(chmod(shelf.copy, 0440));
	require_ok(opd_functions_save(shelf.functions, shelf.image.id));
	ck_assert_uint_eq(mode_of(shelf.symbols), 0440);
}
END_TEST

START_TEST(kernel_frames_are_widened_by_its_symbols)
{
	OP_AUTO(shelf_free) struct shelf shelf = shelf_with(library("XXH32"));
	OP_AUTO(op_symtab_free) struct op_symtab table = { 0 };
	OP_AUTO(op_buffer_free) struct op_buffer file = { 0 };
	struct odb_image kernel = { "k", { 7 }, .start = 1 << 20, .kind = ODB_IMAGE_KERNEL };
	struct odb_image program = { "bpf", .size = 50, .kind = ODB_IMAGE_KERNEL_FUNCTION };
	const struct {
		const struct odb_image *image;
		struct odb_frame before, after;
	} cases[] = {
		{ &kernel, { 0x110 }, { 0x100, .span = 0x3f } },
		{ &kernel, { 0x140 }, { 0x140 } },
		{ &kernel, { 0x110, .span = 0x2f }, { 0x100, .span = 0x3f } },
		{ &kernel, { 0x110, .span = 0x30 }, { 0x110, .span = 0x30 } },
		{ &kernel, { 0x110, .span = ODB_ANYWHERE }, { 0x110, .span = ODB_ANYWHERE } },
		{ &program, { 49 }, { 0, .span = 49 } },
		{ &program, { 50 }, { 50 } },
	};

	require_ok(op_symtab_add(&table, (struct op_symbol){ 0x100, 0x40 }, "f", 1));
	require_ok(odb_symbols_add(&file, &table));
	require_ok(odb_symbols_save(shelf.store->images_fd, kernel.id, &file));
	for (size_t i = 0; i < OP_COUNT_OF(cases); i++) {
		struct odb_frame frame = cases[i].before;

		opd_functions_widen(shelf.functions, cases[i].image, &frame);
		ck_assert_uint_eq(frame.offset, cases[i].after.offset);
		ck_assert_uint_eq(frame.span, cases[i].after.span);
	}
}
END_TEST

START_TEST(packed_ranges_agree_with_a_plain_list)
{
	OP_AUTO(opd_ranges_free) struct opd_ranges ranges = { 0 };
	struct opd_range list[300];
	struct opd_range found;
	struct rng rng = { _i };
	uint64_t end = 0;

	for (size_t i = 0; i < OP_COUNT_OF(list); i++) {
		uint64_t gap =
			rng_below(&rng, 2) ? rng_next(&rng) >> (20 + rng_below(&rng, 44)) : 0;

		list[i] = (struct opd_range){ end + gap, 1 + rng_below(&rng, 300) };
		end = list[i].offset + list[i].size;
		require_ok(opd_ranges_add(&ranges, list[i]));
	}
	for (size_t i = 0; i < OP_COUNT_OF(list); i++) {
		bool has_neighbour = i && list[i - 1].offset + list[i - 1].size == list[i].offset;

		for (uint64_t at = 0; at < list[i].size; at++)
			require(opd_ranges_find(&ranges, list[i].offset + at, &found) &&
				!memcmp(&found, &list[i], sizeof(found)));
		require(opd_ranges_find(&ranges, list[i].offset - 1, &found) == has_neighbour);
	}
	require(!opd_ranges_find(&ranges, end, &found));
}
END_TEST

void add_functions_tests(TCase *tests)
{
	add_table_test(tests, saved_symbols_say_what_the_file_says_of_every_offset, kinds);
	tcase_add_test(tests, widened_frame_is_the_run_of_its_function);
	tcase_add_test(tests, file_that_is_not_elf_is_parsed_once);
	tcase_add_test(tests, damaged_copy_gives_no_symbols);
	tcase_add_test(tests, symbols_that_are_cut_short_are_refused_and_saved_again);
	tcase_add_test(tests, symbols_have_the_readers_of_the_copy);
	tcase_add_test(tests, kernel_frames_are_widened_by_its_symbols);
	add_seeded_test(tests, packed_ranges_agree_with_a_plain_list, 4);
}
