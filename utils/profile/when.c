#include "utils/profile/when.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdbool.h>
#include <string.h>
#include <sys/param.h>

#include "libop/base/cleanup.h"
#include "libop/base/clock.h"
#include "libop/base/parse.h"

/* Nanoseconds since 1970 fit 64 bits for a little longer. */
#define LAST_SECOND INT64_C(16000000000)

#define SECONDS_PER_DAY INT64_C(86400)

enum { DAYS_PER_YEAR = 365, QUARTER_HOUR = 15 };

/* One end of a range, as far as it has been parsed. */
struct moment {
	struct tm fields;
	uint64_t fraction;
	bool has_day;
	bool has_time;
	bool has_zone;
	long zone_offset;
};

static struct tm local_time(uint64_t time)
{
	time_t seconds = (time_t)(time / OP_SECOND);
	struct tm fields = { 0 };

	localtime_r(&seconds, &fields);
	return fields;
}

static bool take(const char **text, const char *word)
{
	bool is_there = !strncasecmp(*text, word, strlen(word));

	*text += is_there ? strlen(word) : 0;
	return is_there;
}

static bool take_format(const char **text, const char *format, struct tm *fields)
{
	struct tm parsed = *fields;
	const char *rest = strptime(*text, format, &parsed);

	if (rest) {
		*text = rest;
		*fields = parsed;
	}
	return rest;
}

/* "10m", "1h30m", "1.5h", "2d ago" */
static bool parse_age(const char *text, uint64_t *ret)
{
	*ret = 0;
	do {
		char unit[4] = "1";
		uint64_t one;
		size_t digits = strspn(text, "0123456789.");
		size_t letters = strspn(text + digits, "smhdSMHD");
		char *end;

		if (!isdigit((unsigned char)*text) || !letters || letters > 2)
			return false;
		memcpy(unit + 1, text + digits, letters);

		double count = strtod(text, &end);

		if (end != text + digits || !op_parse_duration(unit, &one) ||
		    count * (double)one > (double)LAST_SECOND * OP_SECOND / 2 ||
		    __builtin_add_overflow(*ret, (uint64_t)(count * (double)one), ret))
			return false;
		text += digits + letters;
	} while (*text && strcasecmp(text, " ago") != 0);
	return true;
}

static void step_days(struct tm *fields, int days)
{
	fields->tm_mday += days;
	timegm(fields);
}

/* The local zone's own names, as reports print them. Others are not unique. */
static bool find_zone(const char *name, struct moment *moment)
{
	struct tm plain = moment->fields;
	time_t reading = timegm(&plain);

	for (int days = 0; days <= DAYS_PER_YEAR; days = days > 0 ? -days : 1 - days) {
		struct tm around;

		if (localtime_r(&(time_t){ reading + days * SECONDS_PER_DAY }, &around) &&
		    !strcasecmp(name, around.tm_zone)) {
			moment->zone_offset = around.tm_gmtoff;
			return true;
		}
	}
	return false;
}

static bool parse_moment(const char *text, struct tm today, struct moment *moment)
{
	struct tm *fields = &moment->fields;
	bool is_yesterday = take(&text, "yesterday");

	*moment = (struct moment){ .fields = { .tm_year = today.tm_year,
					       .tm_mon = today.tm_mon,
					       .tm_mday = today.tm_mday } };
	step_days(fields, -is_yesterday);
	moment->has_day =
		is_yesterday || take(&text, "today") || take_format(&text, "%Y-%m-%d", fields);
	/* A year of two digits could as well be the day. */
	if (fields->tm_year + 1900 < 100)
		return false;
	if (moment->has_day && !*text)
		return true;
	moment->has_time = true;
	if ((moment->has_day && !take(&text, " ") && !take(&text, "T")) ||
	    !take_format(&text, "%H:%M", fields))
		return false;
	if (take_format(&text, ":%S", fields) && (take(&text, ".") || take(&text, ",")))
		for (uint64_t unit = OP_SECOND / 10; isdigit((unsigned char)*text); unit /= 10)
			moment->fraction += unit * (uint64_t)(*text++ - '0');
	if (take(&text, " UTC") || take(&text, "Z")) {
		moment->has_zone = true;
	} else if (*text && take_format(&text, "%z", fields)) {
		moment->has_zone = true;
		moment->zone_offset = fields->tm_gmtoff;
	} else if (take(&text, " ")) {
		moment->has_zone = find_zone(text, moment);
		return moment->has_zone;
	}
	return !*text;
}

/* The first and the last second that have this reading. Returns false if none has. */
static bool resolve(const struct moment *moment, int64_t *first, int64_t *last)
{
	struct tm plain = moment->fields;
	int64_t reading = timegm(&plain);

	*first = INT64_MAX;
	*last = INT64_MIN;
	if (plain.tm_mday != moment->fields.tm_mday)
		return false;
	/* The zone's offset is one of those of the days around. */
	for (int days = -1; days <= 1; days++) {
		struct tm around;
		struct tm check;

		localtime_r(&(time_t){ reading + days * SECONDS_PER_DAY }, &around);

		time_t second =
			reading - (moment->has_zone ? moment->zone_offset : around.tm_gmtoff);

		if (moment->has_zone ||
		    (localtime_r(&second, &check) && check.tm_gmtoff == around.tm_gmtoff)) {
			*first = MIN(*first, second);
			*last = MAX(*last, second);
		}
	}
	return *first <= *last;
}

/* A day starts once, also where the clocks skip its midnight or show that twice. */
static bool resolve_day(struct moment day, int64_t *first, int64_t *last)
{
	for (int minutes = 0; minutes < 24 * 60; minutes += QUARTER_HOUR) {
		day.fields.tm_min = minutes;
		if (resolve(&day, first, last)) {
			*last = *first;
			return true;
		}
	}
	return false;
}

static uint64_t in_nanoseconds(int64_t second, uint64_t fraction)
{
	return second < 0 ? 0 : (uint64_t)MIN(second, LAST_SECOND) * OP_SECOND + fraction;
}

/* For a time of day alone, @after says which day is meant: the first after it, if it is not 0. */
static int parse_end(const char *text, bool is_until, uint64_t now, uint64_t after, uint64_t *ret,
		     struct op_error *error)
{
	const char *name = is_until ? "until" : "since";
	struct moment moment;
	uint64_t number = 0;
	int64_t first;
	int64_t last;

	if (!strcasecmp(text, "now") || parse_age(text, &number)) {
		*ret = now - MIN(number, now);
		return 0;
	}
	if (text[0] == '@' && op_parse_number(text + 1, LAST_SECOND, &number)) {
		*ret = number * OP_SECOND;
		return 0;
	}
	if (!parse_moment(text, local_time(now), &moment))
		return op_fail(
			error, -EINVAL,
			"%s: '%s' is not a time such as 10m, 03:12, yesterday or 2026-03-01T03:12",
			name, text);
	if (!moment.has_day) {
		/* Start on a day that is too early or too late in any zone. */
		parse_moment(text, local_time(after ? after : now), &moment);
		step_days(&moment.fields, after ? -1 : 1);
		while (!resolve(&moment, &first, &last) ||
		       (after ? last < LAST_SECOND && in_nanoseconds(last, moment.fraction) <= after
			      : in_nanoseconds(first, moment.fraction) > now))
			step_days(&moment.fields, after ? 1 : -1);
	} else if (moment.has_time ? !resolve(&moment, &first, &last)
				   : !resolve_day(moment, &first, &last)) {
		return op_fail(error, -EINVAL,
			       "%s: there was no '%s': the calendar lacks that day, or the clocks "
			       "were put forward",
			       name, text);
	}
	*ret = in_nanoseconds(is_until ? last : first, moment.fraction);
	return 0;
}

int when_parse_range(const char *since, const char *until, uint64_t now, struct when_range *ret,
		     struct op_error *error)
{
	*ret = (struct when_range){ 0, UINT64_MAX };
	tzset();

	int err = since ? parse_end(since, false, now, 0, &ret->since, error) : 0;

	if (!err && until)
		err = parse_end(until, true, now, ret->since, &ret->until, error);
	if (!err && ret->since >= ret->until)
		return op_fail(error, -EINVAL, "the range is empty: since is %s, and until %s",
			       when_for_people(ret->since).text, when_for_people(ret->until).text);
	return err;
}

struct when_text when_for_people(uint64_t time)
{
	struct tm fields = local_time(time + OP_SECOND / 2);
	struct when_text when = { "" };

	strftime(when.text, sizeof(when.text), "%F %T %Z", &fields);
	return when;
}

struct when_text when_for_programs(uint64_t time)
{
	struct tm fields = local_time(time);
	struct when_text when;
	size_t length = strftime(when.text, sizeof(when.text), "%FT%T", &fields);
	long minutes = labs(fields.tm_gmtoff) / 60;

	snprintf(when.text + length, sizeof(when.text) - length, ".%03" PRIu64 "%c%02ld:%02ld",
		 time % OP_SECOND / OP_MILLISECOND, fields.tm_gmtoff < 0 ? '-' : '+', minutes / 60,
		 minutes % 60);
	return when;
}

struct when_text when_length(uint64_t length)
{
	static const struct {
		const char *name;
		uint64_t length;
	} units[] = { { "d", OP_DAY },
		      { "h", OP_HOUR },
		      { "m", OP_MINUTE },
		      { "s", OP_SECOND },
		      { "ms", OP_MILLISECOND } };
	struct when_text when;
	size_t i = 0;

	while (i + 1 < OP_COUNT_OF(units) && length < units[i].length)
		i++;

	int used = snprintf(when.text, sizeof(when.text), "%" PRIu64 "%s", length / units[i].length,
			    units[i].name);
	uint64_t rest =
		units[i].length > OP_SECOND ? length % units[i].length / units[i + 1].length : 0;

	if (rest)
		snprintf(when.text + used, sizeof(when.text) - (size_t)used, "%" PRIu64 "%s", rest,
			 units[i + 1].name);
	return when;
}
