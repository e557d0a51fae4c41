/* What users type: numbers, lists, events, settings and profile specifications. */
#include <errno.h>

#include "libop/base/clock.h"
#include "libop/base/parse.h"
#include "libop/control/settings.h"
#include "tests/unit/subjects.h"
#include "tests/unit/support.h"
#include "utils/profile/spec.h"

/* What a refusing parser leaves in its result. */
enum { REFUSED = 12345 };

static bool parse_byte(const char *text, uint64_t *ret)
{
	return op_parse_number(text, 255, ret);
}

START_TEST(number_is_taken_whole_or_not_at_all)
{
	static const struct {
		bool (*parse)(const char *text, uint64_t *ret);
		const char *text;
		uint64_t value;
	} cases[] = {
		{ parse_byte, "255", 255 },
		{ parse_byte, "0xfF", 255 },
		{ parse_byte, "010", 10 },
		{ parse_byte, "256", REFUSED },
		{ parse_byte, "", REFUSED },
		{ parse_byte, "0x", REFUSED },
		{ parse_byte, "-0", REFUSED },
		{ parse_byte, " 1", REFUSED },
		{ parse_byte, "1x", REFUSED },
		{ op_parse_duration, "3", 3 * OP_SECOND },
		{ op_parse_duration, "250ms", OP_SECOND / 4 },
		{ op_parse_duration, "2m", 120 * OP_SECOND },
		{ op_parse_duration, "30d", 2592000 * OP_SECOND },
		{ op_parse_duration, "1.5s", 1500 * OP_MILLISECOND },
		{ op_parse_duration, "2W", 14 * OP_DAY },
		{ op_parse_duration, "1.s", REFUSED },
		{ op_parse_duration, "1.00001d", REFUSED },
		{ op_parse_percent, "0.1%", 1000 },
		{ op_parse_percent, "25", 250000 },
		{ op_parse_duration, "300000d", REFUSED },
		{ op_parse_size, "16k", 16384 },
		{ op_parse_size, "5G", 5368709120 },
		{ op_parse_size, "1KB", 1024 },
		{ op_parse_size, "1.5GiB", 1610612736 },
		{ op_parse_size, "1X", REFUSED },
		{ op_parse_size, "18446744073709551616", REFUSED },
		{ op_parse_size, "17179869184G", REFUSED },
	};

	for (size_t i = 0; i < OP_COUNT_OF(cases); i++) {
		uint64_t value = REFUSED;
		bool is_taken = cases[i].parse(cases[i].text, &value);

		ck_assert_msg(value == cases[i].value && is_taken == (value != REFUSED),
			      "'%s' gives %" PRIu64, cases[i].text, value);
	}
}
END_TEST

START_TEST(cpu_list_may_have_gaps)
{
	static const char *const bad[] = { "", "1,", ",1", "3-1", "1-", "1 2", "0-8192" };
	static const uint32_t expected[] = { 0, 2, 3, 4, 8191 };
	op_cpu_list cpus = { 0 };

	ck_assert(op_parse_cpus("0,2-4,8191\n", &cpus));
	ck_assert_uint_eq(cpus.count, OP_COUNT_OF(expected));
	ck_assert_mem_eq(cpus.items, expected, sizeof(expected));
	for (size_t i = 0; i < OP_COUNT_OF(bad); i++)
		ck_assert_msg(!op_parse_cpus(bad[i], &cpus), "'%s' was taken", bad[i]);
	op_array_free(&cpus);
}
END_TEST

START_TEST(list_item_may_hold_an_escaped_comma)
{
	char text[] = "a\\,b,,c\\d";
	char *list = text;

	ck_assert_str_eq(op_next_item(&list), "a,b");
	ck_assert_str_eq(op_next_item(&list), "");
	ck_assert_str_eq(op_next_item(&list), "c\\d");
	ck_assert_ptr_null(op_next_item(&list));
}
END_TEST

START_TEST(event_has_oprofiles_fields)
{
	struct op_event event;
	struct op_error error;

	require_ok(op_event_parse("CYCLES:100000:0:0:1", &event, &error));
	ck_assert(event.type == PERF_TYPE_HARDWARE && event.config == PERF_COUNT_HW_CPU_CYCLES);
	ck_assert(event.period == 100000 && !event.in_kernel && event.in_user);
	require_ok(op_event_parse("default", &event, &error));
	ck_assert(event.type == PERF_TYPE_SOFTWARE && event.config == PERF_COUNT_SW_CPU_CLOCK);
	ck_assert(!event.period && event.in_kernel && event.in_user);
}
END_TEST

START_TEST(cycles_become_a_period_that_a_clock_can_have)
{
	ck_assert_uint_eq(op_cycles_to_period(3000000, 3000, 100000), OP_MILLISECOND);
	ck_assert_uint_eq(op_cycles_to_period(100000, 2500, 100000), 40000);
	ck_assert_uint_eq(op_cycles_to_period(100000, 2500, 1000), OP_MILLISECOND);
	ck_assert_uint_eq(op_cycles_to_period(1, 2500, 1000000), OP_SHORTEST_CLOCK_PERIOD);
	ck_assert_uint_eq(op_cycles_to_period(INT64_MAX, 100, 100000), OP_DAY);
}
END_TEST

/* @text has spaces between its words. */
static int apply(struct op_settings *settings, const char *text, struct op_error *error)
{
	char words[512];
	size_t size = (size_t)snprintf(words, sizeof(words), "%s", text) + 1;

	for (char *rest = words; strsep(&rest, " ");)
		continue;
	return op_settings_apply(settings, op_cursor_over(words, size), error);
}

static void assert_changed_settings(const struct op_settings *settings)
{
	ck_assert_uint_eq(settings->event_count, 2);
	ck_assert_str_eq(settings->events[0].name, "page-faults");
	ck_assert(settings->events[1].period == 5000 && !settings->events[1].in_user);
	ck_assert_uint_eq(settings->frequency, 999);
	ck_assert_uint_eq(settings->separate,
			  OP_SEPARATE_KERNEL | OP_SEPARATE_LIB | OP_SEPARATE_CPU);
	ck_assert_uint_eq(settings->depth, 0);
	ck_assert_uint_eq(settings->slice, 1500 * OP_MILLISECOND);
	ck_assert_uint_eq(settings->ring_size, 1 << 20);
	ck_assert_uint_eq(settings->verbose, OP_VERBOSE_SFILE | OP_VERBOSE_ARCS);
	ck_assert_str_eq(settings->images, "/no/a\\,b,/no/c");
	ck_assert_str_eq(settings->cgroup, "/web");
	ck_assert_uint_eq(settings->retention.keep, 0);
	ck_assert_uint_eq(settings->retention.max_disk, 1536 << 20);
	ck_assert_uint_eq(settings->retention.min_free, 0);
	ck_assert_uint_eq(settings->retention.tier_count, 2);
	ck_assert_uint_eq(settings->retention.tiers[1].age, 7 * OP_DAY);
	ck_assert_uint_eq(settings->retention.tiers[1].length, OP_HOUR);
	ck_assert_uint_eq(settings->max_cpu, 2500);
}

START_TEST(settings_survive_being_written_and_read)
{
	OP_AUTO(op_buffer_free) struct op_buffer words = { 0 };
	struct op_settings settings;
	struct op_error error;

	op_settings_init(&settings);
	require_ok(
		apply(&settings,
		      "event=page-faults event=cycles:5000:0:1:0 frequency=999 separate=kernel,cpu "
		      "callgraph=0 slice=1500ms ring-size=1M verbose=sfile,arcs "
		      "image=/no/a\\,b,/no/c cgroup=/web keep=forever max-disk=1.5G min-free=none "
		      "roll-up=90m:30s,1w:1h max-cpu=0.25%",
		      &error));
	assert_changed_settings(&settings);
	op_settings_write(&settings, &words);
	op_settings_init(&settings);
	require_ok(op_settings_apply(&settings, op_words_of(&words), &error));
	assert_changed_settings(&settings);
}
END_TEST

START_TEST(bad_setting_is_explained_and_changes_nothing)
{
	static const char *const cases[][2] = {
		{ "colour=red", "unknown setting 'colour=red'" },
		{ "event=nonsense", "unknown event 'nonsense'" },
		{ "event=cycles:many", "count" },
		{ "event=cycles:1:4", "unit mask" },
		{ "event=cycles:1:0:0:0", "neither kernel nor user" },
		{ "event=cycles:1:0:1:1:1", "NAME:COUNT" },
		{ "event=cpu-clock:9999", "nanoseconds" },
		{ "frequency=0", "--frequency" },
		{ "separate=lib,core", "'core'" },
		{ "callgraph=1025", "--callgraph" },
		{ "slice=99ms", "--slice" },
		{ "ring-size=48K", "power of two" },
		{ "image=missing", "full path" },
		{ "exclude-cgroup=/a,", "below the root" },
		{ "exclude-cgroup=/", "below the root" },
		{ "keep=30", "with its unit" },
		{ "keep=3M", "with its unit" },
		{ "max-disk=1000", "at least 4M" },
		{ "roll-up=1h", "AGE:LENGTH" },
		{ "roll-up=1h:1m,2d:90s", "multiple" },
		{ "roll-up=2d:1m,1h:10m", "higher age" },
		{ "max-cpu=101%", "100%" },
	};
	struct op_settings settings;
	struct op_error error;
	char text[64];

	op_settings_init(&settings);
	for (size_t i = 0; i < OP_COUNT_OF(cases); i++) {
		snprintf(text, sizeof(text), "frequency=5 %s", cases[i][0]);
		ck_assert_int_eq(apply(&settings, text, &error), -EINVAL);
		assert_contains(error.message, cases[i][1]);
		ck_assert(settings.frequency == 97 && settings.event_count == 1);
	}
}
END_TEST

START_TEST(specification_chooses_by_tag)
{
	static const char *const words[] = { "session:a,b", "image:*/lib?.so,[vdso]",
					     "cpu:1,3",	    "tid:all",
					     "/no/a,b",	    NULL };
	OP_AUTO(spec_free) struct spec spec = { 0 };
	struct op_error error;

	require_ok(spec_parse(words, &spec, &error));
	ck_assert(spec_names(&spec, SPEC_SESSION, "b") && !spec_names(&spec, SPEC_SESSION, "c"));
	ck_assert(spec_matches(&spec, SPEC_IMAGE, "/usr/lib/libc.so"));
	ck_assert(spec_matches(&spec, SPEC_IMAGE, "[vdso]"));
	ck_assert(!spec_matches(&spec, SPEC_IMAGE, "/usr/lib/libc.so.6"));
	ck_assert(spec_matches(&spec, SPEC_ANY_IMAGE, "/no/a,b"));
	ck_assert(spec_allows(&spec, SPEC_CPU, 3) && !spec_allows(&spec, SPEC_CPU, 2));
	ck_assert(spec_allows(&spec, SPEC_TID, 7) && spec_allows(&spec, SPEC_TGID, 7));
}
END_TEST

START_TEST(bad_specification_is_explained)
{
	static const struct {
		const char *words[3];
		const char *reason;
	} cases[] = {
		{ { "cpu:one" }, "'one'" },
		{ { "image:" }, "missing" },
		{ { "tgid:1," }, "missing" },
		{ { "cpu:1", "cpu:1" }, "twice" },
	};

	for (size_t i = 0; i < OP_COUNT_OF(cases); i++) {
		OP_AUTO(spec_free) struct spec spec = { 0 };
		struct op_error error;

		ck_assert_int_eq(spec_parse(cases[i].words, &spec, &error), -EINVAL);
		assert_contains(error.message, cases[i].reason);
	}
}
END_TEST

void add_parse_tests(TCase *tests)
{
	tcase_add_test(tests, number_is_taken_whole_or_not_at_all);
	tcase_add_test(tests, cpu_list_may_have_gaps);
	tcase_add_test(tests, list_item_may_hold_an_escaped_comma);
	tcase_add_test(tests, event_has_oprofiles_fields);
	tcase_add_test(tests, cycles_become_a_period_that_a_clock_can_have);
	tcase_add_test(tests, settings_survive_being_written_and_read);
	tcase_add_test(tests, bad_setting_is_explained_and_changes_nothing);
	tcase_add_test(tests, specification_chooses_by_tag);
	tcase_add_test(tests, bad_specification_is_explained);
}
