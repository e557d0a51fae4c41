/* The way of a JIT's names: its files, the parser's replies, and the log that reports read. */
#include <sys/param.h>

#include "daemon/opd_jit_log.h"
#include "libdb/odb_images.h"
#include "libdb/odb_jit_names.h"
#include "libop/jit/jitdump.h"
#include "tests/fuzz/fuzz.h"
#include "utils/profile/jit_lines.h"

#define MAGIC "OPSJITED"
#define LOG_ID ((struct op_id){ 1, 2 })

enum { MOST_LOOKUPS = 8 };

/* Parse a file that grows by @step bytes between looks. */
static int parse(op_jit_parser *parser, struct op_cursor file, size_t step, struct op_buffer *out)
{
	struct op_jit_progress progress = { 0 };

	for (size_t size = MIN(step, file.left);;) {
		OP_AUTO(op_buffer_free) struct op_buffer answer = { 0 };
		uint64_t position = progress.position;
		int err = position < size
				  ? parser(op_cursor_over(file.next + position, size - position),
					   &progress, &answer)
				  : 0;

		expect(progress.position >= position);
		op_buffer_add(out, answer.data, answer.size);
		if (err || (progress.position == position && size == file.left))
			return err;
		if (progress.position == position)
			size = MIN(size + step, file.left);
	}
}

static void check_entries(struct op_cursor answer)
{
	while (answer.left) {
		op_cursor_take(&answer, 1, sizeof(struct op_jit_code));
		op_cursor_string(&answer);
	}
	expect(!answer.failed);
}

static void run_perf_map(struct op_cursor input)
{
	OP_AUTO(op_buffer_free) struct op_buffer at_once = { 0 };
	OP_AUTO(op_buffer_free) struct op_buffer growing = { 0 };

	parse(op_perf_map_parse, input, input.left, &at_once);
	parse(op_perf_map_parse, input, 37, &growing);
	check_entries(op_cursor_over(at_once.data, at_once.size));
	expect(at_once.size == growing.size &&
	       (!at_once.size || !memcmp(at_once.data, growing.data, at_once.size)));
}

static void run_jitdump(struct op_cursor input)
{
	OP_AUTO(op_buffer_free) struct op_buffer entries = { 0 };

	parse(op_jitdump_parse, input, input.left, &entries);
	parse(op_jitdump_parse, input, 37, &entries);
	check_entries(op_cursor_over(entries.data, entries.size));
}

static void seed_jitdump(void)
{
	const uint64_t high = UINT64_C(1) << 32;
	const uint64_t header[] = { 0x4a695444 + high, 40 + 62 * high, 7 * high, 1, 0 };
	const uint64_t load[] = { 72 * high, 2, 7, 0x1000, 0x1000, 8, 1, 'f', 0xc3 };
	uint64_t lines[] = { OP_JITDUMP_LINES + 80 * high,
			     2,
			     0x1000,
			     2,
			     0x1000,
			     7,
			     0x2f2f2f2f2f2f61,
			     0x1004,
			     8,
			     0xff };
	const uint64_t move[] = { 1 + 64 * high, 3, 7, 0x2000, 0x1000, 0x2000, 8, 1 };
	OP_AUTO(op_buffer_free) struct op_buffer seed = { 0 };

	op_buffer_add(&seed, header, sizeof(header));
	op_buffer_add(&seed, lines, sizeof(lines));
	op_buffer_add(&seed, load, sizeof(load));
	lines[0] += OP_JITDUMP_LATE_LINES - OP_JITDUMP_LINES;
	op_buffer_add(&seed, lines, sizeof(lines));
	op_buffer_add(&seed, move, sizeof(move));
	fuzz_seed(seed.data, seed.size);
}

static void look_up(const struct odb_jit_names *names, struct jit_lines *lines, uint64_t address,
		    struct odb_jit_span span)
{
	struct odb_jit_function function;
	struct op_source_frame source;

	if (odb_jit_names_find(names, address, span, &function))
		return;
	expect(address - function.address < function.size);
	fuzz_touch_text(function.name);
	if (!jit_lines_find(lines, function.birth, address - function.address, &source)) {
		fuzz_touch_text(source.file);
		expect(!jit_lines_first(lines, function.birth, &source));
		fuzz_touch_text(source.file);
	}
}

static int read_log(int images_fd)
{
	OP_AUTO(odb_jit_free) struct odb_jit_log log = { 0 };
	struct odb_jit_names *names = NULL;
	struct jit_lines *lines;
	struct op_error error;
	int err = odb_jit_load(images_fd, LOG_ID, &log, &error);

	odb_jit_parent(images_fd, LOG_ID);
	if (err || odb_jit_names_load(images_fd, LOG_ID, &names, &error))
		return err;
	expect(!jit_lines_create(images_fd, LOG_ID, (struct op_warner){ 0 }, &lines));
	for (uint32_t i = 0; i < MIN(log.entries.count, MOST_LOOKUPS); i++) {
		const struct odb_jit_entry *entry = &log.entries.items[i];

		look_up(names, lines, entry->address, ODB_JIT_ANY_TIME);
		look_up(names, lines, entry->address + entry->size - 1,
			odb_jit_names_span(names, i));
		look_up(names, lines, entry->moved_from,
			odb_jit_names_span(names, ODB_LAST_GENERATION));
		fuzz_coarsen(images_fd,
			     &(struct odb_image){ "anon", LOG_ID, 0, entry->address, 0x1000,
						  ODB_IMAGE_ANON, INT32_MAX },
			     (uint64_t)i << ODB_GENERATION_SHIFT);
	}
	jit_lines_destroy(lines);
	odb_jit_names_destroy(names);
	return 0;
}

static void run_log(struct op_cursor input)
{
	OP_AUTO(op_buffer_free) struct op_buffer file = { 0 };
	OP_AUTO(op_closep) int fd = fuzz_open_directory(".");

	/* Twice, since a log is batches end to end. */
	fuzz_seal(input, MAGIC, &file);
	if (input.left % 2)
		fuzz_seal(input, MAGIC, &file);
	fuzz_write(odb_kept_name(LOG_ID, ODB_KEPT_JIT).text, op_cursor_over(file.data, file.size));
	read_log(fd);
}

static void seed_log(void)
{
	static const struct odb_jit_entry entries[] = {
		{ 0x1000, 0x40, 100, 110 },
		{ 0x1020, 0x40, 120, 120, 0, ODB_JIT_FROM_DUMP },
		{ 0x2000, 0x40, 130, 130, 0x1020, ODB_JIT_FROM_DUMP },
		{ 0x1000, 0x10, 140, 150, 0, ODB_JIT_STARTS_OVER },
	};
	static const struct odb_jit_line lines[] = {
		{ 0x1020, 0, 7, 1, ODB_JIT_FIRST_LINE },
		{ 0x1020, 8, 8, 1 },
		{ 0x1020, 16, 9, 2, ODB_JIT_FIRST_LINE | ODB_JIT_LATE_LINE },
	};

	/* The second is its own parent. */
	for (uint64_t parent = 0; parent < 2; parent++) {
		OP_AUTO(odb_jit_free)
		struct odb_jit_log log = { { 100, 10, 100, { parent, 2 * parent } } };
		OP_AUTO(op_buffer_free) struct op_buffer file = { 0 };

		for (size_t i = 0; i < OP_COUNT_OF(entries); i++)
			expect(!odb_jit_add(&log, entries[i], i % 2 ? "odd" : "even"));
		for (size_t i = 0; i < OP_COUNT_OF(lines); i++)
			expect(!odb_jit_add_line(&log, lines[i], i % 2 ? NULL : "file"));
		expect(!odb_jit_encode(&log, &file));
		fuzz_seed_sealed(&file, MAGIC);
	}
}

void fuzz_echo_parser(void)
{
	static char message[sizeof(struct opd_parser_header) + OPD_LARGEST_PIECE];
	const ssize_t skipped = sizeof(struct opd_parser_header);

	for (ssize_t size; (size = read(STDIN_FILENO, message, sizeof(message))) > skipped;) {
		struct opd_parser_header header = { 0 };

		/* A reply that the recorder cannot take at all costs a new child, which is slow. */
		memcpy(&header, message + skipped, sizeof(header));
		if (header.result != INT32_MAX && header.result != INT32_MIN)
			header.result = MIN(header.result, 0) % 4096;
		memcpy(message + skipped, &header, sizeof(header));
		if (write(STDIN_FILENO, message + skipped, (size_t)MAX(size - skipped, skipped)) <
		    0)
			break;
	}
	_exit(EXIT_SUCCESS);
}

/* The child is ours and echoes, so the input is what a parser that has been taken over says. */
static void run_replies(struct op_cursor input)
{
	static struct opd_parser *parser;
	struct opd_jit_look look = { .facts = { LOG_ID, 7, { 100, 10, 100 } } };
	struct opd_jit_log log = { .look = &look };
	struct odb_store *store;
	struct op_error error;

	fuzz_write("replies", input);
	expect(parser || !opd_parser_create(&parser));
	expect(!odb_store_open("store", (struct op_warner){ 0 }, &store, &error));
	expect(!opd_vault_create(store, &log.vault));
	log.parser = parser;

	struct opd_jit_account account = { input.left % 2 ? OPD_PARSE_JITDUMP : OPD_PARSE_PERF_MAP,
					   open("replies", O_RDONLY | O_CLOEXEC) };
	int result = opd_jit_read_on(&log, &account, input.left, 200);

	if (result < 0)
		opd_jit_give_up(&log, &account, result, 200);
	expect(read_log(store->images_fd) == (log.file_size ? 0 : -ENOENT));
	unlinkat(store->images_fd, odb_kept_name(LOG_ID, ODB_KEPT_JIT).text, 0);
	op_closep(&account.fd);
	odb_jit_free(&log.batch);
	opd_vault_destroy(log.vault);
	odb_store_close(store);
}

static void seed_replies(void)
{
	OP_AUTO(op_buffer_free) struct op_buffer seed = { 0 };
	struct opd_parser_header header = { .progress.position = 1000 };

	op_buffer_add(&seed, &header, sizeof(header));
	op_jit_put(&seed, (struct op_jit_code){ 0x1000, .line = 7, .line_flags = OP_JIT_LINE },
		   "file", 4);
	op_jit_put(&seed, (struct op_jit_code){ 0x1000, 0x40, 110 }, "first", 5);
	op_jit_put(&seed, (struct op_jit_code){ 0x2000, 0x40, 120, 0x1000 }, "", 0);
	fuzz_seed(seed.data, seed.size);
	header.result = INT32_MIN;
	memcpy(seed.data, &header, sizeof(header));
	fuzz_seed(seed.data, seed.size);
}

const struct fuzz_target jit_targets[] = {
	{ "perf-map", run_perf_map },
	{ "jitdump", run_jitdump, seed_jitdump },
	{ "parser-replies", run_replies, seed_replies },
	{ "jit-log", run_log, seed_log },
	{ 0 },
};
