/* From a jitdump's lines through the parser and the log to a report's look-up. */
#include "utils/profile/jit_lines.h"

#include "libdb/odb_images.h"
#include "libop/jit/jitdump.h"
#include "libop/jit/parse.h"
#include "libop/symbols/demangle.h"
#include "tests/unit/subjects.h"
#include "tests/unit/support.h"

#define LOG_ID ((struct op_id){ .high = 1 })

enum { CODE = 0x1000, ELSEWHERE = 0x2000, SIZE = 64, TICK = 10 };

OP_DEFINE_CLEANUP(struct odb_jit_names, odb_jit_names_destroy)
OP_DEFINE_CLEANUP(struct jit_lines, jit_lines_destroy)

/* Three lines, at the offsets 64, 72 and 80, and what a parser should make of them. */
static const struct table_case {
	uint32_t padding;
	uint64_t count;
	const char *files[3];
	const char *parsed;
} table_cases[] = {
	{ 0, 3, { "a", OP_JITDUMP_SAME_FILE, "b\n" }, "64 a:1, 72 same:2, 80 b\n:3, f" },
	{ 0, 3, { OP_JITDUMP_SAME_FILE, "", "b" }, "64 :1, 72 :2, 80 b:3, f" },
	{ 0, 1, { "a", "a", "a" }, "64 a:1, f" },
	{ 0, UINT64_MAX, { "a", "b", "c" }, "64 a:1, 72 b:2, 80 c:3, f" },
	{ 0xdeadbeef, 3, { "a", "b", "c" }, "0 a:1, 8 b:2, 16 c:3, f" },
	{ 0xdeadbeef, 3, { "a", "1\x96\x03", "c" }, "0 a:1, 8 :2, f" },
};

static void add_record(struct op_buffer *file, uint32_t type, struct op_buffer *body)
{
	struct op_jitdump_record record = { type, (uint32_t)(sizeof(record) + body->size), 0 };

	op_buffer_add(file, &record, sizeof(record));
	op_buffer_add(file, body->data, body->size);
	body->size = 0;
}

static void make_dump(const struct table_case *table, struct op_buffer *file)
{
	OP_AUTO(op_buffer_free) struct op_buffer body = { 0 };
	struct op_jitdump_header header = { OP_JITDUMP_MAGIC, 1, sizeof(header),
					    .padding = table->padding };
	struct op_jitdump_lines lines = { CODE, table->count };
	struct op_jitdump_load load = { .address = CODE, .size = SIZE };

	op_buffer_add(file, &header, sizeof(header));
	op_buffer_add(&body, &lines, sizeof(lines));
	for (uint32_t i = 0; i < OP_COUNT_OF(table->files); i++) {
		struct op_jitdump_line line = { CODE + 64 + 8 * i, i + 1, 0 };

		op_buffer_add(&body, &line, sizeof(line));
		op_buffer_add_string(&body, table->files[i]);
	}
	add_record(file, OP_JITDUMP_LINES, &body);
	op_buffer_add(&body, &load, sizeof(load));
	op_buffer_add_string(&body, "f");
	add_record(file, OP_JITDUMP_LOAD, &body);
}

START_TEST(lines_are_parsed_from_a_file_that_grows_by_bytes)
{
	OP_AUTO(op_buffer_free) struct op_buffer file = { 0 };
	OP_AUTO(op_buffer_free) struct op_buffer out = { 0 };
	OP_AUTO(op_buffer_free) struct op_buffer text = { 0 };
	struct op_jit_progress progress = { 0 };

	make_dump(&table_cases[_i], &file);
	for (size_t size = 1; size <= file.size; size++)
		if (progress.position < size)
			require_ok(op_jitdump_parse(op_cursor_over(file.data + progress.position,
								   size - progress.position),
						    &progress, &out));
	for (struct op_cursor answer = op_cursor_over(out.data, out.size); answer.left;) {
		struct op_jit_code code;

		op_cursor_copy(&answer, &code, sizeof(code));

		const char *name = op_cursor_string(&answer);

		ck_assert_uint_eq(code.address, CODE);
		ck_assert_int_eq(!!(code.line_flags & OP_JIT_FIRST_LINE), !text.size);
		if (code.line_flags)
			op_buffer_printf(&text, "%" PRIu64 " %s:%u, ", code.line_offset,
					 code.line_flags & OP_JIT_SAME_FILE ? "same" : name,
					 code.line);
		else
			op_buffer_printf(&text, "%s", name);
	}
	ck_assert_str_eq(op_buffer_text(&text), table_cases[_i].parsed);
}
END_TEST

/* Each of the next two appends a batch of its own, so that all refers across batches. */
static void append(struct odb_jit_log *batch)
{
	OP_AUTO(op_buffer_free) struct op_buffer bytes = { 0 };
	OP_AUTO(op_fclosep) FILE *file = fopen(odb_kept_name(LOG_ID, ODB_KEPT_JIT).text, "a");

	batch->header = (struct odb_jit_header){ .tick = TICK, .timed_from = 1 };
	require_ok(odb_jit_encode(batch, &bytes));
	require(file && fwrite(bytes.data, bytes.size, 1, file) == 1);
}

static void add_code(uint64_t time, uint64_t address, uint64_t moved_from)
{
	OP_AUTO(odb_jit_free) struct odb_jit_log batch = { 0 };
	struct odb_jit_entry entry = { address, SIZE,	    time,
				       time,	moved_from, .flags = ODB_JIT_FROM_DUMP };

	require_ok(odb_jit_add(&batch, entry, moved_from ? "" : "f"));
	append(&batch);
}

static void add_line(uint32_t flags, uint32_t offset, const char *file, uint32_t line)
{
	OP_AUTO(odb_jit_free) struct odb_jit_log batch = { 0 };

	require_ok(odb_jit_add_line(
		&batch, (struct odb_jit_line){ CODE, offset, line, .flags = flags }, file));
	append(&batch);
}

static void assert_line(uint64_t address, uint64_t time, const char *expected)
{
	OP_AUTO(odb_jit_names_destroyp) struct odb_jit_names *names = NULL;
	OP_AUTO(jit_lines_destroyp) struct jit_lines *lines = NULL;
	struct odb_jit_function function;
	struct op_source_frame source;
	struct op_error error;
	char found[32] = "";

	require_ok(odb_jit_names_load(AT_FDCWD, LOG_ID, &names, &error));
	require_ok(jit_lines_create(AT_FDCWD, LOG_ID, no_warnings(), &lines));
	require_ok(odb_jit_names_find(names, address, (struct odb_jit_span){ time, time + TICK },
				      &function));
	if (!jit_lines_find(lines, function.birth, address - function.address, &source))
		snprintf(found, sizeof(found), "%s:%u", source.file, source.line);
	ck_assert_str_eq(found, expected);
}

START_TEST(line_holds_up_to_the_next_and_moves_with_its_code)
{
	add_line(ODB_JIT_FIRST_LINE, 4, "a", 1);
	add_line(0, 8, NULL, 2);
	add_line(0, 8, NULL, 3);
	add_line(0, 16, "", 4);
	add_line(0, 32, "b", 5);
	add_code(100, CODE, 0);
	add_code(200, ELSEWHERE, CODE);
	assert_line(CODE + 3, 150, "");
	assert_line(CODE + 7, 150, "a:1");
	assert_line(CODE + 8, 150, "a:3");
	assert_line(CODE + 31, 150, "");
	assert_line(CODE + SIZE - 1, 150, "b:5");
	assert_line(ELSEWHERE + 4, 250, "a:1");
}
END_TEST

START_TEST(each_load_at_an_address_has_only_its_own_lines)
{
	add_line(ODB_JIT_FIRST_LINE, 8, "never loaded", 1);
	add_line(ODB_JIT_FIRST_LINE, 0, "early", 2);
	add_code(100, CODE, 0);
	add_code(200, CODE, 0);
	add_line(ODB_JIT_FIRST_LINE | ODB_JIT_LATE_LINE, 0, "late", 3);
	add_code(300, CODE, 0);
	assert_line(CODE + 8, 150, "early:2");
	assert_line(CODE + 8, 195, "");
	assert_line(CODE + 8, 250, "late:3");
	assert_line(CODE + 8, 350, "");
}
END_TEST

START_TEST(roll_up_keeps_apart_the_loads_of_one_name)
{
	OP_AUTO(odb_jit_names_destroyp) struct odb_jit_names *names = NULL;
	struct odb_jit_range range = { CODE, CODE };
	struct op_error error;

	add_code(100, CODE, 0);
	add_code(200, CODE, 0);
	add_code(900, ELSEWHERE, 0);
	require_ok(odb_jit_names_load(AT_FDCWD, LOG_ID, &names, &error));
	ck_assert_uint_eq(odb_jit_names_settle(names, range, 15, 0), 100 / TICK + 1);
	ck_assert_uint_eq(odb_jit_names_settle(names, range, 50, 0), 200 / TICK + 1);
}
END_TEST

static const char *const java_names[][3] = {
	{ "Ljava/lang/String;charAt(I)C", "char java.lang.String.charAt(int)",
	  "java.lang.String.charAt" },
	{ "La$B;<init>(ZBSJFD[[La/C;)[I",
	  "int[] a$B.<init>(boolean, byte, short, long, float, double, a.C[][])", "a$B.<init>" },
	{ "LazyCompile:f (a;b)" },
	{ "La;f(" },
	{ "La;f(Lb)V" },
	{ "La;f()" },
	{ "La;f()VV" },
	{ "La;()V" },
	{ "La;f(\xff)V" },
};

START_TEST(java_methods_are_demangled_and_nothing_like_them)
{
	OP_AUTO(op_freep) char *full = op_demangle(java_names[_i][0]);
	OP_AUTO(op_freep) char *brief = op_demangle_brief(java_names[_i][0]);

	ck_assert_pstr_eq(full, java_names[_i][1]);
	ck_assert_pstr_eq(brief, java_names[_i][2]);
}
END_TEST

void add_jit_lines_tests(TCase *tests)
{
	add_table_test(tests, lines_are_parsed_from_a_file_that_grows_by_bytes, table_cases);
	tcase_add_test(tests, line_holds_up_to_the_next_and_moves_with_its_code);
	tcase_add_test(tests, each_load_at_an_address_has_only_its_own_lines);
	tcase_add_test(tests, roll_up_keeps_apart_the_loads_of_one_name);
	add_table_test(tests, java_methods_are_demangled_and_nothing_like_them, java_names);
}
