/* OProfile's sessions, and the symbols of their binaries. */
#include "libdb/oprofile/file.h"
#include "libdb/oprofile/session.h"
#include "libop/symbols/landmarks.h"
#include "tests/fuzz/fuzz.h"

#define SESSION "old/samples/current"
#define PROGRAM "{root}/bin/a"
#define LEAF "/CPU_CLK_UNHALTED.100000.0.7.8.all"

static const char abi_text[] =
	"sizeof_double 8\nsizeof_time_t 4\nsizeof_u32 4\nsizeof_odb_key_t 8\n"
	"sizeof_odb_index_t 4\nsizeof_odb_value_t 4\nsizeof_odb_node_nr_t 4\n"
	"sizeof_odb_descr_t 32\nsizeof_odb_node_t 16\nsizeof_struct_opd_header 72\n"
	"offsetof_node_key 0\noffsetof_node_value 8\noffsetof_node_next 12\n"
	"offsetof_descr_size 0\noffsetof_descr_current_size 4\noffsetof_header_version 4\n"
	"offsetof_header_cpu_type 8\noffsetof_header_ctr_event 12\noffsetof_header_ctr_um 16\n"
	"offsetof_header_ctr_count 20\noffsetof_header_is_kernel 24\n"
	"offsetof_header_cpu_speed 32\noffsetof_header_mtime 40\nlittle_endian 1\n";

static void add_example(struct op_buffer *out, uint32_t version)
{
	static const uint64_t nodes[][2] = { { 0x40, 3 }, { UINT64_C(0x5000000060), 9 } };
	struct odb_oprofile_file file = { .header[ODB_OPROFILE_VERSION] = version,
					  .count = OP_COUNT_OF(nodes),
					  .nodes = (const uint8_t *)nodes,
					  .abi = odb_oprofile_local_abi(version) };

	odb_oprofile_file_encode(&file, out);
}

/* An abi, which may be empty, and a sample file. What can be read survives a conversion. */
static void run_file(struct op_cursor input)
{
	OP_AUTO(op_buffer_free) struct op_buffer local = { 0 };
	struct odb_oprofile_abi abi;
	struct odb_oprofile_file file;
	struct odb_oprofile_file again;
	struct op_error error;
	bool has_abi = !odb_oprofile_abi_parse(fuzz_part(&input), &abi, &error);

	if (odb_oprofile_file_parse(input, has_abi ? &abi : NULL, &file, &error))
		return;
	odb_oprofile_file_encode(&file, &local);
	expect(!odb_oprofile_file_parse(bytes_of(&local), NULL, &again, &error));
	expect(again.count == file.count);
	for (size_t i = 0; i < file.count; i++) {
		struct odb_oprofile_node before = odb_oprofile_file_node(&file, i);
		struct odb_oprofile_node after = odb_oprofile_file_node(&again, i);

		expect(before.key == after.key && before.samples == after.samples);
	}
}

static void seed_after(const char *text, uint32_t version)
{
	OP_AUTO(op_buffer_free) struct op_buffer seed = { 0 };

	op_buffer_printf(&seed, "%s\f", text);
	add_example(&seed, version);
	fuzz_seed(seed.data, seed.size);
}

static void seed_file(void)
{
	seed_after(abi_text, ODB_OPROFILE_NEWEST);
	for (uint32_t version = ODB_OPROFILE_OLDEST; version <= ODB_OPROFILE_NEWEST; version++)
		seed_after("", version);
}

static bool can_be_made(const char *path)
{
	size_t length = strlen(path);

	for (const char *part = path; *part; part += strcspn(part, "/"), part += *part == '/')
		if (*part == '.' || *part == '/' || strcspn(part, "/") > NAME_MAX)
			return false;
	return length && length < 1000 && path[length - 1] != '/';
}

/* A file's path below the session, and its content. */
static void run_session(struct op_cursor input)
{
	OP_AUTO(op_freep) char *name = fuzz_text(fuzz_part(&input));
	OP_AUTO(op_buffer_free) struct op_buffer path = { 0 };
	OP_AUTO(odb_oprofile_session_free) struct odb_oprofile_session read = { 0 };

	if (!can_be_made(name))
		return;
	op_buffer_printf(&path, SESSION "/%s", name);
	fuzz_write(op_buffer_text(&path), input);

	OP_AUTO(op_closep) int fd = fuzz_open_directory(SESSION);

	expect(!odb_oprofile_read(&(struct odb_session){ .dir_fd = fd, .path = SESSION }, &read));
	OP_FOR_EACH (counter, &read.samples.counters)
		expect(counter->stats.of[ODB_RECEIVED] == counter->stats.of[ODB_STORED]);
	if (read.parts.count)
		fuzz_report(&read.samples, NULL);
	fuzz_remove("old");
}

static void seed_session(void)
{
	static const char *const paths[] = {
		PROGRAM "/{dep}/" PROGRAM LEAF,
		PROGRAM "/{dep}/{kern}/ext4/{cg}/{root}/boot/vmlinux" LEAF,
		PROGRAM "/{dep}/{anon:[vdso]}/7.0x1000.0x1fff" LEAF,
		PROGRAM "/{dep}/" PROGRAM "/{cg}/{anon:anon}/7.0x1000.0x1fff" LEAF,
		"{kern}/no-vmlinux/{dep}/{kern}/no-vmlinux/TIMER.0.0.all.all.3",
	};

	for (size_t i = 0; i < OP_COUNT_OF(paths); i++)
		seed_after(paths[i], ODB_OPROFILE_NEWEST);
}

static void run_landmarks(struct op_cursor input)
{
	fuzz_write("binary", input);

	OP_AUTO(op_closep) int fd = open("binary", O_RDONLY);
	OP_AUTO(op_landmarks_free) struct op_landmarks landmarks = { 0 };

	if (op_landmarks_load(&landmarks, fd, &(struct op_binary_origin){ .path = "binary" }))
		return;
	for (uint64_t offset = 0; offset < input.left; offset += 61) {
		uint64_t address = op_landmarks_address(&landmarks, offset);
		const struct op_symbol *symbol = op_symtab_find(&landmarks.functions, address);

		if (symbol) {
			expect(address - symbol->offset < symbol->size);
			fuzz_touch_text(op_symtab_name(&landmarks.functions, symbol));
		}
	}
}

const struct fuzz_target oprofile_targets[] = {
	{ "oprofile-file", run_file, seed_file },
	{ "oprofile-session", run_session, seed_session },
	{ "oprofile-symbols", run_landmarks },
	{ 0 },
};
