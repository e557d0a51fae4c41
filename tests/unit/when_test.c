#include "utils/profile/when.h"

#include "libop/base/clock.h"
#include "tests/unit/subjects.h"
#include "tests/unit/support.h"
#include "utils/profile/coverage.h"

/* Central Europe, whose clocks went forward on 29 March 2026 and back on 25 October. */
#define ZONE "CET-1CEST,M3.5.0,M10.5.0/3"
#define JUNE "2026-06-15T12:00:00+02:00"
#define OPEN "open"

static const struct {
	const char *now;
	const char *since;
	const char *until;
	const char *expected;
} ranges[] = {
	{ JUNE, "10m", NULL, "2026-06-15T11:50:00.000+02:00 " OPEN },
	{ JUNE, "1h30m ago", "0.5h",
	  "2026-06-15T10:30:00.000+02:00 2026-06-15T11:30:00.000+02:00" },
	{ JUNE, "1500ms", "now", "2026-06-15T11:59:58.500+02:00 2026-06-15T12:00:00.000+02:00" },
	{ JUNE, "03:12", "3:15:30", "2026-06-15T03:12:00.000+02:00 2026-06-15T03:15:30.000+02:00" },
	{ JUNE, "23:00", "01:00", "2026-06-14T23:00:00.000+02:00 2026-06-15T01:00:00.000+02:00" },
	{ JUNE, "11:58", "12:05", "2026-06-15T11:58:00.000+02:00 2026-06-15T12:05:00.000+02:00" },
	{ JUNE, NULL, "13:00", OPEN " 2026-06-14T13:00:00.000+02:00" },
	{ JUNE, "Yesterday", "today",
	  "2026-06-14T00:00:00.000+02:00 2026-06-15T00:00:00.000+02:00" },
	{ JUNE, "yesterday 03:12", "03:13",
	  "2026-06-14T03:12:00.000+02:00 2026-06-14T03:13:00.000+02:00" },
	{ JUNE, "2026-01-31", "2026-02-01 00:00:01,25",
	  "2026-01-31T00:00:00.000+01:00 2026-02-01T00:00:01.250+01:00" },
	{ JUNE, "2026-06-01T10:00Z", "2026-06-01T10:00-0530",
	  "2026-06-01T12:00:00.000+02:00 2026-06-01T17:30:00.000+02:00" },
	{ JUNE, "@1772331120", NULL, "2026-03-01T03:12:00.000+01:00 " OPEN },
	{ "2026-03-01T00:30Z", "yesterday", NULL, "2026-02-28T00:00:00.000+01:00 " OPEN },
	{ "2026-10-25T12:00Z", "02:10", "02:20",
	  "2026-10-25T02:10:00.000+02:00 2026-10-25T02:20:00.000+01:00" },
	{ "2026-10-25T12:00Z", "1d", NULL, "2026-10-24T14:00:00.000+02:00 " OPEN },
	{ "2026-03-29T12:00Z", "02:30", NULL, "2026-03-28T02:30:00.000+01:00 " OPEN },
	{ JUNE, "2026-10-25 02:10:00 CET", "2026-10-25 02:20 cet",
	  "2026-10-25T02:10:00.000+01:00 2026-10-25T02:20:00.000+01:00" },
	{ "2026-10-25T12:00Z", "02:10 CEST", "02:20 CEST",
	  "2026-10-25T02:10:00.000+02:00 2026-10-25T02:20:00.000+02:00" },
	{ JUNE, "03:12 EST", NULL, "is not a time" },
	{ JUNE, "26-06-01", NULL, "is not a time" },
	{ JUNE, "2026-03-29T02:30", NULL, "since: there was no" },
	{ JUNE, "2026-02-30", NULL, "since: there was no" },
	{ JUNE, "10", NULL, "since: '10' is not a time" },
	{ JUNE, "", NULL, "is not a time" },
	{ JUNE, NULL, "25:00", "until: '25:00' is not a time" },
	{ JUNE, "1.2.3h", NULL, "is not a time" },
	{ JUNE, "99999999999d", NULL, "is not a time" },
	{ JUNE, "1h", "2h", "the range is empty" },
	{ JUNE, "4046-05-02", "02:30", "the range is empty" },
};

START_TEST(range_is_read_as_it_is_meant)
{
	struct when_range now;
	struct when_range range;
	struct op_error error;

	require_ok(setenv("TZ", ZONE, 1));
	require_ok(when_parse_range(ranges[_i].now, NULL, 0, &now, &error));
	if (!when_parse_range(ranges[_i].since, ranges[_i].until, now.since, &range, &error))
		op_error_set(&error, 0, "%s %s",
			     range.since ? when_for_programs(range.since).text : OPEN,
			     range.until < UINT64_MAX ? when_for_programs(range.until).text : OPEN);
	assert_contains(error.message, ranges[_i].expected);
}
END_TEST

START_TEST(day_without_a_midnight_has_a_start)
{
	struct when_range range;
	struct op_error error;

	require_ok(setenv("TZ", "CST5CDT,M3.2.0/0,M11.1.0/1", 1));
	require_ok(when_parse_range("2026-03-08", "2026-03-09", 0, &range, &error));
	ck_assert_str_eq(when_for_programs(range.since).text, "2026-03-08T01:00:00.000-04:00");
	ck_assert_uint_eq(range.until - range.since, 23 * OP_HOUR);
	require_ok(when_parse_range("2026-10-31", "2026-11-01", 0, &range, &error));
	ck_assert_uint_eq(range.until - range.since, OP_DAY);
}
END_TEST

START_TEST(coverage_is_the_same_in_any_order)
{
	enum { SECONDS = 200 };
	bool is_covered[SECONDS + 1] = { false };
	struct rng rng = { _i };
	coverage covered = { 0 };
	size_t next = 0;

	for (int i = 0; i < 40; i++) {
		uint32_t since = rng_below(&rng, SECONDS - 8);
		uint32_t until = since + 1 + rng_below(&rng, 8);

		require_ok(coverage_add(
			&covered, (struct when_range){ since * OP_SECOND, until * OP_SECOND }));
		memset(is_covered + since, true, until - since);
	}
	for (uint64_t second = 0; second <= SECONDS; second++) {
		bool was_covered = second && is_covered[second - 1];

		if (is_covered[second] && !was_covered)
			require(next < covered.count &&
				covered.items[next].since == second * OP_SECOND);
		if (!is_covered[second] && was_covered)
			require(covered.items[next++].until == second * OP_SECOND);
	}
	ck_assert_uint_eq(next, covered.count);
	op_array_free(&covered);
}
END_TEST

void add_when_tests(TCase *tests)
{
	add_table_test(tests, range_is_read_as_it_is_meant, ranges);
	add_seeded_test(tests, coverage_is_the_same_in_any_order, 10);
	tcase_add_test(tests, day_without_a_midnight_has_a_start);
}
