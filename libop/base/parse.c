#include "libop/base/parse.h"

#include <ctype.h>
#include <errno.h>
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

static bool parse_with_unit(const char *text, const struct unit *unit, uint64_t *ret)
{
	uint64_t value;

	if (!take_number(&text, &value))
		return false;
	while (unit->suffix && strcasecmp(text, unit->suffix) != 0)
		unit++;
	if (!unit->suffix || __builtin_mul_overflow(value, unit->factor, &value))
		return false;
	*ret = value;
	return true;
}

bool op_parse_duration(const char *text, uint64_t *ret)
{
	static const struct unit units[] = {
		{ "", OP_SECOND },
		{ "ms", OP_MILLISECOND },
		{ "s", OP_SECOND },
		{ "m", 60 * OP_SECOND },
		{ "h", 3600 * OP_SECOND },
		{ "d", 86400 * OP_SECOND },
		{ NULL, 0 },
	};

	return parse_with_unit(text, units, ret);
}

bool op_parse_size(const char *text, uint64_t *ret)
{
	static const struct unit units[] = {
		{ "", 1 }, { "K", 1 << 10 }, { "M", 1 << 20 }, { "G", 1 << 30 }, { NULL, 0 },
	};

	return parse_with_unit(text, units, ret);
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
