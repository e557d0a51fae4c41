#include "libop/control/limits.h"

#include <string.h>
#include <strings.h>

#include "libop/base/clock.h"
#include "libop/base/parse.h"

#define LONGEST_AGE (3650 * OP_DAY)
#define SMALLEST_DISK (4 << 20)
#define SMALLEST_MEMORY (16 << 20)

static bool is_none(const char *text)
{
	return !strcasecmp(text, "none");
}

int op_set_keep(struct op_settings *settings, char *text, struct op_error *error)
{
	uint64_t *keep = &settings->retention.keep;

	/* keep=30 must not be taken for 30 seconds, at the cost of the history. */
	if (!strcasecmp(text, "forever"))
		*keep = 0;
	else if (!strpbrk(text, "smhdwSMHDW") || !op_parse_duration(text, keep) ||
		 *keep < OP_SECOND || *keep > LONGEST_AGE || strchr(text, 'M'))
		return op_fail(error, -EINVAL,
			       "'%s' is not 'forever' or a time from 1s to 3650d with its unit (s, "
			       "m, h, d, w), such as 30d",
			       text);
	return 0;
}

static int set_size(const char *text, uint64_t least, const char *example, uint64_t *ret,
		    struct op_error *error)
{
	if (is_none(text))
		*ret = 0;
	else if (!op_parse_size(text, ret) || *ret < least || *ret > INT64_MAX / 4)
		return op_fail(error, -EINVAL,
			       "'%s' is not 'none' or a size of at least %s, such as %s", text,
			       op_exact_size(least).text, example);
	return 0;
}

int op_set_max_disk(struct op_settings *settings, char *text, struct op_error *error)
{
	return set_size(text, SMALLEST_DISK, "1G", &settings->retention.max_disk, error);
}

int op_set_min_free(struct op_settings *settings, char *text, struct op_error *error)
{
	return set_size(text, 1 << 20, "256M", &settings->retention.min_free, error);
}

int op_set_max_memory(struct op_settings *settings, char *text, struct op_error *error)
{
	return set_size(text, SMALLEST_MEMORY, "64M", &settings->max_memory, error);
}

static int add_tier(struct op_retention *retention, char *text, struct op_error *error)
{
	char *colon = strchr(text, ':');
	struct op_tier tier;

	if (colon)
		*colon = '\0';

	bool is_valid = colon && op_parse_duration(text, &tier.age) &&
			op_parse_duration(colon + 1, &tier.length);

	if (colon)
		*colon = ':';
	if (!is_valid)
		return op_fail(error, -EINVAL, "'%s' is not AGE:LENGTH, such as 1h:1m", text);
	if (tier.age < OP_SECOND || tier.age > LONGEST_AGE || tier.length < OP_SECOND ||
	    tier.length > OP_DAY)
		return op_fail(error, -EINVAL,
			       "in '%s', the age is from 1s to 3650d and the length from 1s to 1d",
			       text);
	if (retention->tier_count == OP_MAX_TIERS)
		return op_fail(error, -EINVAL, "at most %d ages", OP_MAX_TIERS);
	if (retention->tier_count) {
		const struct op_tier *before = &retention->tiers[retention->tier_count - 1];

		if (tier.age <= before->age || tier.length <= before->length ||
		    tier.length % before->length)
			return op_fail(error, -EINVAL,
				       "'%s' must have a higher age than the one before it, and a "
				       "multiple of its length",
				       text);
	}
	retention->tiers[retention->tier_count++] = tier;
	return 0;
}

int op_set_roll_up(struct op_settings *settings, char *list, struct op_error *error)
{
	int err = 0;

	settings->retention.tier_count = 0;
	if (is_none(list))
		return 0;
	for (char *item; !err && (item = op_next_item(&list));)
		err = add_tier(&settings->retention, item + strspn(item, " "), error);
	return err;
}

int op_set_max_cpu(struct op_settings *settings, char *text, struct op_error *error)
{
	if (is_none(text))
		settings->max_cpu = 0;
	else if (!op_parse_percent(text, &settings->max_cpu) || !settings->max_cpu ||
		 settings->max_cpu > OP_MILLION)
		return op_fail(error, -EINVAL,
			       "'%s' is not 'none' or a share from 0.0001%% to 100%%, such as 1%%",
			       text);
	return 0;
}

void op_limits_init(struct op_settings *settings)
{
	settings->retention = (struct op_retention){
		.keep = 30 * OP_DAY,
		.max_disk = 1 << 30,
		.min_free = 256 << 20,
		.tiers = { { OP_HOUR, OP_MINUTE }, { 2 * OP_DAY, 10 * OP_MINUTE } },
		.tier_count = 2,
	};
	settings->max_memory = 32 << 20;
	settings->max_cpu = OP_MILLION / 20;
}

static void write_size(struct op_buffer *words, const char *name, uint64_t size)
{
	op_word_add(words, name, "%s", size ? op_exact_size(size).text : "none");
}

void op_limits_write(const struct op_settings *settings, struct op_buffer *words)
{
	const struct op_retention *retention = &settings->retention;

	op_word_add(words, "keep", "%s",
		    retention->keep ? op_exact_duration(retention->keep).text : "forever");
	write_size(words, "max-disk", retention->max_disk);
	write_size(words, "min-free", retention->min_free);
	op_buffer_printf(words, "roll-up=%s", retention->tier_count ? "" : "none");
	for (size_t i = 0; i < retention->tier_count; i++)
		op_buffer_printf(words, "%s%s:%s", i ? "," : "",
				 op_exact_duration(retention->tiers[i].age).text,
				 op_exact_duration(retention->tiers[i].length).text);
	op_buffer_add_string(words, "");
	write_size(words, "max-memory", settings->max_memory);
	if (settings->max_cpu)
		op_word_add(words, "max-cpu", "%g%%", (double)settings->max_cpu / 1e4);
	else
		op_word_add(words, "max-cpu", "none");
}
