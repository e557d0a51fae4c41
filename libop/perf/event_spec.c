/* The text that selects an event: a name, words that qualify it, modifiers, and OProfile's fields.
 */
#include <ctype.h>
#include <inttypes.h>
#include <string.h>
#include <strings.h>

#include "libop/base/cleanup.h"
#include "libop/base/parse.h"
#include "libop/base/text.h"
#include "libop/perf/event_sources.h"

enum field { COUNT, UNIT_MASK, KERNEL, USER, FIELDS };

struct spec {
	struct op_event_site site;
	enum op_event_use use;
	/* The name, and after colons the words that go with it: a tracepoint's, or unit masks. */
	char name[OP_EVENT_TEXT_SIZE];
	/* Without the words. */
	size_t base_length;
	/* The first of them stands where the count would. */
	bool has_early_word;
	enum field next;
	uint64_t values[FIELDS];
	bool has_count;
	bool wants_kernel;
	bool wants_user;
	uint32_t precision;
};

static const char *const precision_suffixes[] = { "", ":p", ":pp", ":ppp", ":P" };
static const char *const rules[FIELDS] = {
	"the count must be a whole number",
	"the unit mask must be a name or a whole number",
	"the kernel field must be 0 or 1",
	"the user field must be 0 or 1",
};

char *op_next_event(char **list)
{
	char *item = *list;

	if (!item)
		return NULL;

	char *from = item;
	char *to = item;

	for (bool in_terms = false; *from && (in_terms || *from != ','); *to++ = *from++) {
		from += from[0] == '\\' && from[1] == ',';
		in_terms ^= *from == '/';
	}
	*list = *from ? from + 1 : NULL;
	*to = '\0';
	return item;
}

static bool is_modifiers(const char *word)
{
	return *word && !word[strspn(word, "ukpP")];
}

static int take_modifiers(struct spec *spec, const char *word, struct op_error *error)
{
	for (; *word; word++) {
		spec->wants_kernel |= *word == 'k';
		spec->wants_user |= *word == 'u';
		if (*word == 'p' && ++spec->precision >= OP_MOST_PRECISE)
			return op_fail(error, -EINVAL, "the precise levels are p, pp, ppp and P");
		if (*word == 'P')
			spec->precision = OP_MOST_PRECISE;
	}
	return 0;
}

static bool is_word(const char *text)
{
	uint64_t number;

	/* Some names start with a digit, such as the unit mask 4K. */
	return isalnum((unsigned char)*text) && text[strspn(text, "0123456789")] &&
	       !op_parse_number(text, UINT64_MAX, &number);
}

static int take_field(struct spec *spec, const char *text, bool is_early, bool is_followed,
		      struct op_error *error)
{
	static const uint64_t limits[FIELDS] = { INT64_MAX, UINT64_MAX, 1, 1 };

	if (is_word(text) && (is_early || spec->next == UNIT_MASK)) {
		size_t length = strlen(spec->name);

		/* It fits, as the whole text did. */
		snprintf(spec->name + length, sizeof(spec->name) - length, ":%s", text);
		spec->has_early_word |= is_early;
		spec->next += !is_early;
		return 0;
	}
	if (spec->next == FIELDS)
		return op_fail(error, -EINVAL, "the form is NAME%s:UNITMASK:KERNEL:USER",
			       spec->use == OP_FOR_SAMPLING ? ":COUNT" : "");
	/* OProfile's scripts leave the unit mask empty to get at the fields after it. */
	if ((*text || spec->next != UNIT_MASK || !is_followed) &&
	    !op_parse_number(text, limits[spec->next], &spec->values[spec->next]))
		return op_fail(error, -EINVAL, "%s", rules[spec->next]);
	spec->has_count |= spec->next++ == COUNT;
	return 0;
}

/* Where PMU/TERMS/, MODEL::NAME or NAME ends; NULL if a slash is missing. */
static const char *end_of_name(const char *text)
{
	const char *end = text + strcspn(text, ":/");

	if (*end == '/') {
		end = strchr(end + 1, '/');
		return end ? end + 1 : NULL;
	}
	return !strncmp(end, "::", 2) && isalpha((unsigned char)end[2])
		       ? end + 2 + strcspn(end + 2, ":")
		       : end;
}

/* The numbers can be told apart only when it is known what the words are. */
static int take_fields(struct spec *spec, char **rest, bool only_words, struct op_error *error)
{
	while (*rest) {
		char field[OP_EVENT_TEXT_SIZE];
		int err;

		snprintf(field, sizeof(field), "%.*s", (int)strcspn(*rest, ":"), *rest);
		if (is_modifiers(field))
			err = take_modifiers(spec, field, error);
		else if (only_words && !is_word(field))
			break;
		else
			err = take_field(spec, field, only_words, strchr(*rest, ':'), error);
		if (err)
			return err;
		strsep(rest, ":");
	}
	return 0;
}

static bool has_words(const struct spec *spec)
{
	return spec->name[spec->base_length];
}

static int fail_no_mask(const struct spec *spec, struct op_error *error)
{
	if (spec->has_early_word && spec->use == OP_FOR_SAMPLING)
		return op_fail(error, -EINVAL, "%s, and the modifiers are u, k, p and P",
			       rules[COUNT]);
	return op_fail(error, -EINVAL, "this event has no unit mask but 0");
}

static int find_in_pmu(const struct spec *spec, struct op_event *event, struct op_error *error)
{
	char copy[OP_EVENT_TEXT_SIZE];
	char *rest = copy;

	if (has_words(spec) || spec->values[UNIT_MASK])
		return fail_no_mask(spec, error);
	op_text_fill(copy, sizeof(copy), spec->name);

	const char *pmu = strsep(&rest, "/");

	return op_pmu_find(spec->site, pmu, strsep(&rest, "/"), event, error);
}

static bool is_generic(const struct spec *spec)
{
	char base[OP_EVENT_TEXT_SIZE];
	struct op_event event = { 0 };

	snprintf(base, sizeof(base), "%.*s", (int)spec->base_length, spec->name);
	return op_generic_find(base, 0, &event);
}

static int find(const struct spec *spec, struct op_event *event, struct op_error *error)
{
	uint64_t mask = spec->values[UNIT_MASK];

	if (memchr(spec->name, '/', spec->base_length))
		return find_in_pmu(spec, event, error);
	if (op_generic_find(spec->name, mask, event))
		return event->parts[0].type == PERF_TYPE_SOFTWARE
			       ? 1
			       : op_pmu_spread(spec->site, event, error);

	int found = op_vendor_find(spec->name, mask, event, error);

	if (found > 0)
		op_pmu_bind(spec->site, event);
	/* Without a PMU the library may have no table, and a clock will stand in anyway. */
	if (found <= 0 && mask <= UINT8_MAX && op_cycles_has_name(spec->name) &&
	    op_lacks_cycles(spec->use))
		return op_event_found(event, PERF_TYPE_HARDWARE, PERF_COUNT_HW_CPU_CYCLES);
	if (!found && is_generic(spec))
		return fail_no_mask(spec, error);
	if (!found && !has_words(spec))
		found = op_pmu_find_bare(spec->site, spec->name, event, error);
	else if (found)
		return found;
	return found > 0 && mask ? fail_no_mask(spec, error) : found;
}

static int find_tracepoint(const struct spec *spec, struct op_event *event)
{
	struct op_event other = { 0 };
	struct op_error ignored;
	int found = op_trace_find(spec->site, spec->name, event);

	if (found != -EACCES)
		return found;
	/* Those who may only look at the daemon's settings must be able to read them. */
	event->is_hidden = !find(spec, &other, &ignored);
	return event->is_hidden ? op_event_found(event, PERF_TYPE_TRACEPOINT, 0) : 0;
}

/* Returns 0 for an unknown name, like a find function. */
static int resolve(struct spec *spec, const char *text, struct op_event *event,
		   struct op_error *error)
{
	char copy[OP_EVENT_TEXT_SIZE];
	const char *end = end_of_name(text);

	if (!end)
		return op_fail(error, -EINVAL, "the form is PMU/TERM=VALUE,.../");
	spec->base_length = (size_t)(end - text);
	memcpy(spec->name, text, spec->base_length);
	op_text_fill(copy, sizeof(copy), end + (*end == ':'));

	char *rest = *end ? copy : NULL;
	int err = take_fields(spec, &rest, true, error);
	bool is_tracepoint = !err && find_tracepoint(spec, event);

	/* Without a count, a unit mask's name is in its own place. */
	if (spec->use == OP_FOR_COUNTING)
		spec->next = has_words(spec) && !is_tracepoint ? KERNEL : UNIT_MASK;

	size_t length = strlen(spec->name);

	if (!err)
		err = take_fields(spec, &rest, false, error);
	if (err || !is_tracepoint)
		return err ? err : find(spec, event, error);
	if (spec->values[UNIT_MASK] || spec->name[length])
		return op_fail(error, -EINVAL, "a tracepoint has no unit mask but 0");
	event->period = !spec->has_count;
	return 1;
}

static int set_names(const struct spec *spec, struct op_event *event, struct op_error *error)
{
	enum { LONGEST_FIELDS = sizeof(":9223372036854775807:0xffffffffffffffff:1:1") };
	const char *suffix = precision_suffixes[spec->precision];
	bool has_terms = strchr(spec->name, '/');
	bool is_labelled = has_terms && event->name[0];
	char own[OP_EVENT_NAME_SIZE];

	op_text_fill(own, sizeof(own), event->name);

	/* Whatever op_event_format() adds, it has to parse again. */
	int room = OP_EVENT_TEXT_SIZE - LONGEST_FIELDS;
	int length = snprintf(event->text, sizeof(event->text), "%s%s",
			      own[0] && !has_terms ? own : spec->name, suffix);

	if (length > room)
		return op_fail(error, -EINVAL, "it is longer than %d bytes", room);
	if (!is_labelled && length >= OP_EVENT_NAME_SIZE)
		return op_fail(
			error, -EINVAL,
			"a name has at most %d bytes; the term name= gives a PMU's event another",
			OP_EVENT_NAME_SIZE - 1);
	if (!is_labelled)
		op_text_fill(event->name, sizeof(event->name), event->text);
	return 0;
}

bool op_event_names_cycles(const char *name)
{
	struct op_event event = { 0 };

	if (!op_generic_find(name, 0, &event))
		return op_cycles_has_name(name);

	uint64_t code = event.parts[0].config[0];

	return event.parts[0].type == PERF_TYPE_HARDWARE &&
	       (code == PERF_COUNT_HW_CPU_CYCLES || code == PERF_COUNT_HW_REF_CPU_CYCLES ||
		code == PERF_COUNT_HW_BUS_CYCLES);
}

static int complete(const struct spec *spec, struct op_event *event, struct op_error *error)
{
	bool has_modes = spec->wants_kernel || spec->wants_user;

	event->type = event->parts[0].type;
	event->config = event->parts[0].config[0];
	event->counts_cycles = op_event_names_cycles(spec->name);
	event->is_default = !strcasecmp(spec->name, "default");
	event->precision = spec->precision;
	event->unit_mask = spec->values[UNIT_MASK];
	if (spec->values[COUNT])
		event->period = spec->values[COUNT];
	event->in_kernel &= spec->values[KERNEL] && (!has_modes || spec->wants_kernel);
	event->in_user &= spec->values[USER] && (!has_modes || spec->wants_user);
	if (!event->in_kernel && !event->in_user)
		return op_fail(error, -EINVAL, "it counts in neither kernel nor user code");
	if (op_event_is_clock(event) && event->period && event->period < OP_SHORTEST_CLOCK_PERIOD)
		return op_fail(error, -EINVAL,
			       "the count is in nanoseconds and must be at least %d",
			       OP_SHORTEST_CLOCK_PERIOD);
	if (event->precision && event->precision != OP_MOST_PRECISE && !op_event_is_hardware(event))
		return op_fail(error, -EINVAL, "only hardware events have precise levels");
	if (!op_event_is_hardware(event))
		event->precision = 0;
	return set_names(spec, event, error);
}

int op_event_parse_at(struct op_event_site site, const char *text, enum op_event_use use,
		      struct op_event *ret, struct op_error *error)
{
	struct spec spec = { .site = site, .use = use, .values = { [KERNEL] = 1, [USER] = 1 } };
	struct op_event event = { .in_kernel = true, .in_user = true };

	/* One less, since a word may follow a PMU's slash without its colon. */
	if (strlen(text) >= OP_EVENT_TEXT_SIZE - 1)
		return op_fail(error, -EINVAL, "event '%.40s...' is longer than %d bytes", text,
			       OP_EVENT_TEXT_SIZE - 2);
	for (const char *next = text; *next; next++)
		if (*next <= ' ' || *next > '~' || *next == '\\')
			return op_fail(error, -EINVAL,
				       "event '%s' has a blank or a character that no event has",
				       text);

	int found = resolve(&spec, text, &event, error);

	if (!found)
		return op_event_fail_unknown(site, spec.name, error);

	int err = found < 0 ? found : complete(&spec, &event, error);

	if (err)
		op_error_prefix(error, "event '%s'", text);
	else
		*ret = event;
	return err;
}

int op_event_parse(const char *text, struct op_event *ret, struct op_error *error)
{
	return op_event_parse_at((struct op_event_site){ 0 }, text, OP_FOR_SAMPLING, ret, error);
}

void op_event_format(const struct op_event *event, struct op_buffer *out)
{
	op_buffer_printf(out, "%s:%" PRIu64 ":%#" PRIx64 ":%d:%d", event->text, event->period,
			 event->unit_mask, event->in_kernel, event->in_user);
}
