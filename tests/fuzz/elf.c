/* Programs' files, and the names in them. run.py compiles the seeds. */
#include <sys/param.h>
#include <xxhash.h>

#include "libop/elf/identity.h"
#include "libop/elf/notes.h"
#include "libop/symbols/binary.h"
#include "libop/symbols/demangle.h"
#include "tests/fuzz/fuzz.h"

enum { STRIDE = 13, MOST_LOOKUPS = 48 };

static int open_as_file(struct op_cursor input)
{
	fuzz_write("program", input);
	return open("program", O_RDONLY | O_CLOEXEC);
}

static void run_identity(struct op_cursor input)
{
	OP_AUTO(op_buffer_free) struct op_buffer build_id = { 0 };
	OP_AUTO(op_closep) int fd = open_as_file(input);
	XXH128_hash_t hash = XXH3_128bits_withSeed(input.next, input.left, 1);
	struct op_id id;

	expect(!op_file_identity(fd, 1, &id) && id.low == hash.low64 && id.high == hash.high64);
	if (!op_elf_build_id(fd, &build_id))
		expect(memmem(input.next, input.left, build_id.data, build_id.size));
}

static void run_notes(struct op_cursor input)
{
	struct op_cursor id = op_notes_build_id(input);

	fuzz_touch(id.next, id.left);
}

static void seed_notes(void)
{
	static const char notes[] = "\4\0\0\0\1\0\0\0\6\0\0\0Xen\0\1\0\0\0"
				    "\4\0\0\0\4\0\0\0\3\0\0\0GNU\0abcd";

	fuzz_seed(notes, sizeof(notes) - 1);
}

static void touch_frame(const struct op_source_frame *frame)
{
	fuzz_touch_text(frame->function);
	fuzz_touch_text(frame->file);
}

static void look_up(struct op_binary *binary, uint64_t offset)
{
	struct op_function function;
	struct op_source_frame line;
	op_source_frames frames = { 0 };
	op_names names = { 0 };
	uint64_t found;

	if (!op_binary_function(binary, offset, &function)) {
		expect(offset - function.offset < function.size);
		fuzz_touch_text(function.name);
	}
	op_binary_aliases(binary, offset, &names);
	OP_FOR_EACH (name, &names)
		fuzz_touch_text(*name);
	op_binary_source(binary, offset, &frames);
	OP_FOR_EACH (frame, &frames)
		touch_frame(frame);
	if (!op_binary_line(binary, offset, &line))
		touch_frame(&line);
	op_binary_offset(binary, offset, op_binary_address(binary, offset), &found);
	op_array_free(&names);
	op_array_free(&frames);
}

void fuzz_binary(struct op_binary *binary, size_t size)
{
	struct op_code_bytes code;
	const uint8_t *id = NULL;
	uint64_t address;

	for (size_t at = 0, lookups = 0; at < size && lookups < MOST_LOOKUPS; at += STRIDE) {
		int err = op_binary_code(binary, at, 64, &code);

		if (!err) {
			fuzz_touch(code.bytes, code.size);
			fuzz_touch_text(code.section);
		}
		if (err != -ENOENT) {
			look_up(binary, at);
			lookups++;
		}
	}
	look_up(binary, UINT64_MAX);

	size_t id_size = op_binary_build_id(binary, &id);

	fuzz_touch(id, id_size);
	op_binary_symbol(binary, "main", &address);
	op_binary_close(binary);
}

/* As the parser's child does. Here the sanitizer also sees where the file ends. */
static void list_functions(struct op_cursor input, struct op_buffer *outline)
{
	struct op_function function;
	struct op_binary *binary;

	if (op_binary_open_alone(input, input.left % 2, &binary))
		return;
	for (uint64_t at = 0, end; at < input.left; at = end) {
		if (!op_binary_run(binary, at, &function, &end))
			expect(at >= function.offset && end - function.offset <= function.size);
		expect(end > at);
	}
	op_binary_outline(binary, 4096, outline);
	op_binary_close(binary);
}

static void run_binary(struct op_cursor input)
{
	OP_AUTO(op_buffer_free) struct op_buffer outline = { 0 };
	OP_AUTO(op_closep) int fd = open_as_file(input);
	struct op_binary_origin origin = { "/no/such/program" };
	struct op_binary *binary;

	list_functions(input, &outline);
	if (!op_binary_open(fd, &origin, &binary))
		fuzz_binary(binary, input.left);
	if (!op_binary_open_outline(bytes_of(&outline), &origin, &binary))
		fuzz_binary(binary, 0);
}

static void run_demangle(struct op_cursor input)
{
	char *(*const styles[])(const char *) = { op_demangle, op_demangle_short,
						  op_demangle_brief };
	OP_AUTO(op_freep) char *name = fuzz_text(input);

	for (size_t i = 0; i < OP_COUNT_OF(styles); i++) {
		OP_AUTO(op_freep) char *shown = styles[i](name);

		fuzz_touch_text(shown);
	}
}

const struct fuzz_target elf_targets[] = {
	{ "elf-identity", run_identity },
	{ "elf-notes", run_notes, seed_notes },
	/* These differ in their seeds, each small and mostly of that one table. */
	{ "elf-symbols", run_binary },
	{ "elf-lines", run_binary },
	{ "elf-packed", run_binary },
	{ "eh-frame", run_binary },
	{ "go-functions", run_binary },
	{ "demangle", run_demangle },
	{ 0 },
};
