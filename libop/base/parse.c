#include "libop/base/parse.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "libop/base/clock.h"

struct unit {
	const char *suffix;
	uint64_t factor;
};

static bool take_number(const char **text, uint64_t *ret)
{
	char *end;

	if (!isdigit((unsigned char)**text))
		return false;
	errno = 0;
	*ret = strtoull(*text, &end, strncasecmp(*text, "0x", 2) ? 10 : 16);
	*text = end;
	return !errno;
}

bool op_parse_number(const char *text, uint64_t max, uint64_t *ret)
{
	uint64_t value;

	if (!take_number(&text, &value) || *text || value > max)
		return false;
	*ret = value;
	return true;
}

/* Units of one kind. Those that are written come first, the largest at the top. */
static const struct unit time_units[] = {
	{ "d", OP_DAY },	  { "h", OP_HOUR },    { "m", OP_MINUTE }, { "s", OP_SECOND },
	{ "ms", OP_MILLISECOND }, { "w", 7 * OP_DAY }, { "", OP_SECOND },  { NULL, 0 },
};

static const struct unit size_units[] = {
	{ "T", 1ULL << 40 }, { "G", 1 << 30 },	    { "M", 1 << 20 },	{ "K", 1 << 10 },
	{ "", 1 },	     { "TB", 1ULL << 40 },  { "GB", 1 << 30 },	{ "MB", 1 << 20 },
	{ "KB", 1 << 10 },   { "TiB", 1ULL << 40 }, { "GiB", 1 << 30 }, { "MiB", 1 << 20 },
	{ "KiB", 1 << 10 },  { NULL, 0 },
};

/* A fraction has up to four digits. The result is rounded down to a multiple of @grain. */
static bool parse_with_unit(const char *text, const struct unit *unit, uint64_t grain,
			    uint64_t *ret)
{
	enum { FINEST = 10000 };
	uint64_t value;
	uint64_t fraction = 0;

	if (!take_number(&text, &value))
		return false;
	if (*text == '.' && isdigit((unsigned char)text[1]))
		for (uint64_t place = FINEST / 10; isdigit((unsigned char)*++text) && place;
		     place /= 10)
			fraction += place * (uint64_t)(*text - '0');
	while (unit->suffix && strcasecmp(text, unit->suffix) != 0)
		unit++;
	if (!unit->suffix || __builtin_mul_overflow(value, unit->factor, &value) ||
	    __builtin_add_overflow(value, fraction * unit->factor / FINEST, &value))
		return false;
	*ret = value - value % grain;
	return true;
}

bool op_parse_duration(const char *text, uint64_t *ret)
{
	return parse_with_unit(text, time_units, OP_MILLISECOND, ret);
}

bool op_parse_size(const char *text, uint64_t *ret)
{
	return parse_with_unit(text, size_units, 1, ret);
}

bool op_parse_percent(const char *text, uint64_t *ret)
{
	static const struct unit units[] = { { "%", OP_MILLION / 100 },
					     { "", OP_MILLION / 100 },
					     { NULL, 0 } };

	return parse_with_unit(text, units, 1, ret);
}

static struct op_quantity write_exactly(uint64_t value, const struct unit *unit)
{
	struct op_quantity quantity;

	while (value % unit->factor)
		unit++;
	snprintf(quantity.text, sizeof(quantity.text), "%" PRIu64 "%s", value / unit->factor,
		 unit->suffix);
	return quantity;
}

struct op_quantity op_exact_duration(uint64_t length)
{
	return write_exactly(length - length % OP_MILLISECOND, time_units);
}

struct op_quantity op_exact_size(uint64_t size)
{
	return write_exactly(size, size_units);
}

struct op_quantity op_rough_size(uint64_t size)
{
	const struct unit *unit = size_units;
	struct op_quantity quantity;

	while (unit->factor > 1 && size < unit->factor)
		unit++;

	double amount = (double)size / (double)unit->factor;

	snprintf(quantity.text, sizeof(quantity.text), "%.*f%s", amount < 10 && unit->factor > 1,
		 amount, unit->suffix);
	return quantity;
}

bool op_parse_cpus(const char *text, op_cpu_list *cpus)
{
	for (;; text++) {
		uint64_t first;

		if (!take_number(&text, &first))
			return false;

		uint64_t last = first;

		if (*text == '-') {
			text++;
			if (!take_number(&text, &last))
				return false;
		}
		if (last < first || last >= OP_MAX_CPUS)
			return false;
		for (uint64_t cpu = first; cpu <= last; cpu++)
			if (!op_array_push(cpus, (uint32_t)cpu))
				return false;
		if (*text != ',')
			return !*text || !strcmp(text, "\n");
	}
}

char *op_next_item(char **list)
{
	char *item = *list;

	if (!item)
		return NULL;

	char *from = item;
	char *to = item;

	while (*from && *from != ',') {
		if (from[0] == '\\' && from[1] == ',')
			from++;
		*to++ = *from++;
	}
	*list = *from ? from + 1 : NULL;
	*to = '\0';
	return item;
}
