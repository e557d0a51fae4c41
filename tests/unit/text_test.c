/* Other people's names on their way to a terminal or the log. */
#include "daemon/opd_log.h"
#include "libop/base/text.h"
#include "tests/unit/subjects.h"
#include "tests/unit/support.h"

START_TEST(names_are_made_harmless_for_each_output)
{
	static const struct {
		enum op_text_style style;
		const char *text;
		const char *expected;
		size_t characters;
	} cases[] = {
		{ OP_TEXT_TERMINAL, "caf\xc3\xa9 \xf0\x9f\x94\xa5", "caf\xc3\xa9 \xf0\x9f\x94\xa5",
		  6 },
		{ OP_TEXT_TERMINAL, "\x1b[2J\n\x7f", "\\x1b[2J\\x0a\\x7f", 15 },
		/* The one-character form of ESC [, and a line separator. */
		{ OP_TEXT_TERMINAL, "\xc2\x9b", "\\xc2\\x9b", 8 },
		{ OP_TEXT_TERMINAL, "\xe2\x80\xa8", "\\xe2\\x80\\xa8", 12 },
		/* An overlong ESC, a surrogate, and a sequence that is cut. */
		{ OP_TEXT_UNICODE, "\xc0\x9b", "\\xc0\\x9b", 8 },
		{ OP_TEXT_UNICODE, "\xed\xa0\x80", "\\xed\\xa0\\x80", 12 },
		{ OP_TEXT_UNICODE, "\n\xe2\x82", "\n\\xe2\\x82", 9 },
		{ OP_TEXT_FOLDED, "a;b\nc\xff", "a:b c\\xff", 9 },
		{ OP_TEXT_JSON, "\n\x7f\xc2\x9b", "\n\\u007f\\u009b", 13 },
		{ OP_TEXT_XML, "<&\">'\n\xc2\x9b", "&lt;&amp;&quot;&gt;'&#10;&#155;", 31 },
		{ OP_TEXT_XML, "\x01\xef\xbf\xbe\xff", "\\x01\\xef\\xbf\\xbe\\xff", 20 },
	};

	for (size_t i = 0; i < OP_COUNT_OF(cases); i++) {
		OP_AUTO(op_buffer_free) struct op_buffer out = { 0 };
		size_t characters = op_text_add(&out, cases[i].text, cases[i].style);

		ck_assert_str_eq(op_buffer_text(&out), cases[i].expected);
		ck_assert_uint_eq(characters, cases[i].characters);
	}
}
END_TEST

static size_t count_in_log(const char *part)
{
	OP_AUTO(op_buffer_free) struct op_buffer log = read_bytes(ODB_LOG_FILE);
	size_t count = 0;

	for (const char *next = op_buffer_text(&log); (next = strstr(next, part)); next++)
		count++;
	return count;
}

START_TEST(log_limits_warnings_but_not_traces_and_owns_up_to_it)
{
	enum { LINES = 1000 };
	OP_AUTO(opd_log_close) struct opd_log log = { .program = "test" };
	char confession[64];

	require_ok(opd_log_open(&log, AT_FDCWD));
	for (int i = 0; i < LINES; i++) {
		opd_log_warn(&log, "flood");
		opd_log_trace(&log, "traced");
	}
	opd_log_flush(&log);
	ck_assert_uint_eq(count_in_log("traced"), LINES);
	ck_assert_uint_ge(count_in_log("flood"), 10);
	ck_assert_uint_lt(count_in_log("flood"), LINES / 2);

	snprintf(confession, sizeof(confession), ": %" PRIu64 " lines were left out",
		 log.suppressed);
	/* As if a long time had passed. */
	log.busy_until = 0;
	opd_log_note(&log, "calm");
	ck_assert_uint_ge(count_in_log(confession), 1);
	ck_assert_uint_eq(count_in_log("calm"), 1);
}
END_TEST

START_TEST(name_cannot_forge_a_log_line)
{
	OP_AUTO(opd_log_close) struct opd_log log = { .program = "test" };

	require_ok(opd_log_open(&log, AT_FDCWD));
	opd_log_note(&log, "mapped %s", "a\nb");
	ck_assert_uint_eq(count_in_log("\n"), 1);
	ck_assert_uint_eq(count_in_log("mapped a\\x0ab\n"), 1);
}
END_TEST

void add_text_tests(TCase *tests)
{
	tcase_add_test(tests, names_are_made_harmless_for_each_output);
	tcase_add_test(tests, log_limits_warnings_but_not_traces_and_owns_up_to_it);
	tcase_add_test(tests, name_cannot_forge_a_log_line);
}
