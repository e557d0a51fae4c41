#include "utils/profile/spec.h"

#include <fnmatch.h>
#include <string.h>

#include "libop/base/cleanup.h"
#include "libop/base/parse.h"
#include "libop/perf/event.h"
#include "utils/profile/cgroup.h"

enum value_kind { NAME, PATTERN, SINGLE, EVENT, NUMBER };

static const struct {
	const char *prefix;
	enum value_kind kind;
	bool (*chooses_cgroup)(const char *path, const char *pattern);
} tags[SPEC_TAGS] = {
	[SPEC_ARCHIVE] = { "archive:", .kind = SINGLE },
	[SPEC_SESSION] = { "session:", .kind = NAME },
	[SPEC_SESSION_EXCLUDE] = { "session-exclude:", .kind = NAME },
	[SPEC_IMAGE] = { "image:", .kind = PATTERN },
	[SPEC_LIB_IMAGE] = { "lib-image:", .kind = PATTERN },
	[SPEC_ANY_IMAGE] = { "", .kind = PATTERN },
	[SPEC_IMAGE_EXCLUDE] = { "image-exclude:", .kind = PATTERN },
	[SPEC_APP] = { "app:", .kind = NAME },
	[SPEC_COMM] = { "comm:", .kind = NAME },
	[SPEC_CGROUP] = { "cgroup:", NAME, cgroup_is_within },
	[SPEC_UNIT] = { "unit:", NAME, cgroup_is_in_unit },
	[SPEC_CONTAINER] = { "container:", NAME, cgroup_is_in_container },
	[SPEC_POD] = { "pod:", NAME, cgroup_is_in_pod },
	[SPEC_HOST] = { "host:", .kind = NAME },
	[SPEC_THROUGH] = { "through:", .kind = NAME },
	[SPEC_NOT_THROUGH] = { "not-through:", .kind = NAME },
	[SPEC_FIELD] = { "field:", .kind = NAME },
	[SPEC_SINCE] = { "since:", .kind = SINGLE },
	[SPEC_UNTIL] = { "until:", .kind = SINGLE },
	[SPEC_EVENT] = { "event:", .kind = EVENT },
	[SPEC_COUNT] = { "count:", .kind = NUMBER },
	[SPEC_UNIT_MASK] = { "unit-mask:", .kind = NUMBER },
	[SPEC_CPU] = { "cpu:", .kind = NUMBER },
	[SPEC_TID] = { "tid:", .kind = NUMBER },
	[SPEC_TGID] = { "tgid:", .kind = NUMBER },
};

static enum spec_tag tag_of(const char *word)
{
	for (enum spec_tag tag = 0; tag < SPEC_TAGS; tag++)
		if (tag != SPEC_ANY_IMAGE &&
		    !strncmp(word, tags[tag].prefix, strlen(tags[tag].prefix)))
			return tag;
	return SPEC_ANY_IMAGE;
}

static int add_value(struct spec *spec, enum spec_tag tag, const char *text, struct op_error *error)
{
	/* Images are recorded under their real paths. */
	bool is_path = tags[tag].kind == PATTERN || (tag == SPEC_APP && strchr(text, '/'));
	OP_AUTO(op_freep) char *real = is_path && !spec->is_untrusted ? realpath(text, NULL) : NULL;
	struct spec_value value = { op_pool_intern(&spec->strings, real ? real : text), 0 };

	if (!*text)
		return op_fail(error, -EINVAL, "a value is missing after '%s'", tags[tag].prefix);
	if (tags[tag].kind == NUMBER && !op_parse_number(text, UINT64_MAX, &value.number))
		return op_fail(error, -EINVAL, "%s takes numbers or 'all', not '%s'",
			       tags[tag].prefix, text);
	if (!value.text || !op_array_push(&spec->values[tag], value))
		return op_fail_memory(error);
	if (!real || text[0] != '/' || !strcmp(real, text))
		return 0;
	/* What is a link here may have been none on the machine that recorded. */
	value.text = op_pool_intern(&spec->strings, text);
	return value.text && op_array_push(&spec->values[tag], value) ? 0 : op_fail_memory(error);
}

static int parse_word(const char *word, struct spec *spec, struct op_error *error)
{
	enum spec_tag tag = tag_of(word);

	if (!strcmp(word, "{") || !strcmp(word, "}") || !strcmp(word, "{}"))
		return op_fail(error, -EINVAL, "only opreport compares profiles with { }");
	if (tag == SPEC_ANY_IMAGE)
		return add_value(spec, tag, word, error);

	OP_AUTO(op_freep) char *copy = strdup(word + strlen(tags[tag].prefix));
	char *list = copy;
	bool takes_all = false;

	if (!copy)
		return op_fail_memory(error);
	spec->values[tag].count = 0;
	if (tags[tag].kind == SINGLE)
		return add_value(spec, tag, list, error);
	for (const char *item;
	     (item = (tag == SPEC_EVENT ? op_next_event : op_next_item)(&list));) {
		bool is_all = tags[tag].kind >= EVENT && !strcmp(item, "all");
		int err = is_all ? 0 : add_value(spec, tag, item, error);

		if (err)
			return err;
		takes_all |= is_all;
	}
	if (takes_all)
		spec->values[tag].count = 0;
	return 0;
}

int spec_parse(const char *const *words, struct spec *spec, struct op_error *error)
{
	for (size_t i = 0; words[i]; i++) {
		int err = parse_word(words[i], spec, error);

		if (err)
			return err;
		for (size_t earlier = 0; earlier < i; earlier++)
			if (!strcmp(words[earlier], words[i]))
				return op_fail(error, -EINVAL, "'%s' is given twice", words[i]);
	}
	return 0;
}

int spec_split(const char *const *words, struct spec_pair *pair, struct op_error *error)
{
	size_t closed = 0;
	bool is_open = false;
	bool is_sound = true;
	bool has_room = true;

	for (; *words && is_sound; words++) {
		bool opens = !strcmp(*words, "{") || !strcmp(*words, "{}");
		bool closes = !strcmp(*words, "}") || !strcmp(*words, "{}");
		bool is_common = !is_open && !closed;

		is_sound = closed < 2 && (opens ? !is_open : is_open || (is_common && !closes));
		is_open = (is_open || opens) && !closes;
		closed += closes;
		for (size_t side = 0; side < 2 && !opens && !closes; side++)
			if (is_common || side == closed)
				has_room &= op_array_push(&pair->sides[side], *words);
	}
	if (!is_sound || is_open || closed == 1)
		return op_fail(error, -EINVAL,
			       "a comparison is written COMMON { OLD } { NEW }, with spaces around "
			       "the braces");
	if (!closed)
		spec_pair_free(pair);
	for (size_t side = 0; side < closed; side++)
		has_room &= op_array_push(&pair->sides[side], NULL);
	return has_room ? 0 : op_fail_memory(error);
}

void spec_pair_free(struct spec_pair *pair)
{
	op_array_free(&pair->sides[0]);
	op_array_free(&pair->sides[1]);
}

void spec_free(struct spec *spec)
{
	for (enum spec_tag tag = 0; tag < SPEC_TAGS; tag++)
		op_array_free(&spec->values[tag]);
	op_pool_free(&spec->strings);
}

const char *spec_single(const struct spec *spec, enum spec_tag tag, const char *fallback)
{
	return spec_has(spec, tag) ? spec->values[tag].items[0].text : fallback;
}

bool spec_names(const struct spec *spec, enum spec_tag tag, const char *name)
{
	OP_FOR_EACH (value, &spec->values[tag])
		if (!strcmp(value->text, name))
			return true;
	return false;
}

bool spec_matches(const struct spec *spec, enum spec_tag tag, const char *path)
{
	OP_FOR_EACH (value, &spec->values[tag])
		if (!fnmatch(value->text, path, 0))
			return true;
	/* A name such as [vdso] is no pattern for itself. */
	return spec_names(spec, tag, path);
}

bool spec_has_cgroups(const struct spec *spec)
{
	for (enum spec_tag tag = 0; tag < SPEC_TAGS; tag++)
		if (tags[tag].chooses_cgroup && spec_has(spec, tag))
			return true;
	return false;
}

bool spec_allows_cgroup(const struct spec *spec, const char *path)
{
	for (enum spec_tag tag = 0; tag < SPEC_TAGS; tag++) {
		bool is_chosen = !tags[tag].chooses_cgroup || !spec_has(spec, tag);

		OP_FOR_EACH (value, &spec->values[tag])
			is_chosen = is_chosen || tags[tag].chooses_cgroup(path, value->text);
		if (!is_chosen)
			return false;
	}
	return true;
}

bool spec_allows(const struct spec *spec, enum spec_tag tag, uint64_t number)
{
	OP_FOR_EACH (value, &spec->values[tag])
		if (value->number == number)
			return true;
	return !spec_has(spec, tag);
}
