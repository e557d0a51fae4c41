#include "utils/opserve/question.h"

#include "libop/base/cleanup.h"
#include "libop/base/clock.h"
#include "libop/base/parse.h"
#include "utils/profile/spec.h"
#include "utils/profile/when.h"

/* As Go's servers have it. */
enum { USUAL_SECONDS = 30 };

/* A tag that is added to the specification stays out of a client's reach until it is listed here.
 */
static const char *const tags[] = {
	"since",
	"until",
	"app",
	"comm",
	"unit",
	"container",
	"pod",
	"cgroup",
	"image",
	"lib-image",
	"through",
	"not-through",
	"event",
	"count",
	"unit-mask",
	"session",
	"session-exclude",
	"cpu",
	"tid",
	"tgid",
	"image-exclude",
};

void question_free(struct question *question)
{
	while (question->count)
		free(question->words[--question->count]);
}

int question_begin(struct question *question, const char *path, struct op_error *error)
{
	static const char *const paths[] = { [ROUTE_PAGE] = "/",
					     [ROUTE_PPROF] = "/debug/pprof/profile",
					     [ROUTE_METRICS] = "/metrics" };

	for (enum route route = 0; route < OP_COUNT_OF(paths); route++) {
		if (!strcmp(path, paths[route])) {
			question->route = route;
			return 0;
		}
	}
	return op_fail(error, -ENOENT, "there are only /, /debug/pprof/profile and /metrics");
}

static int take_seconds(struct question *question, const char *text, struct op_error *error)
{
	uint64_t seconds;

	if (!op_parse_number(text, QUESTION_LONGEST_SCRAPE, &seconds) || !seconds)
		return op_fail(error, -EINVAL, "seconds: '%s' is not a number from 1 to %d", text,
			       QUESTION_LONGEST_SCRAPE);
	if (question->seconds)
		return op_fail(error, -EINVAL, "'seconds' is given twice");
	question->seconds = (unsigned)seconds;
	return 0;
}

static int take_tag(struct question *question, const char *tag, const char *value,
		    struct op_error *error)
{
	size_t length = strlen(tag);

	_Static_assert(OP_COUNT_OF(tags) <= QUESTION_MOST_WORDS, "each may be given once");
	/* A form sends its empty fields too. */
	if (!*value)
		return 0;
	for (size_t i = 0; i < question->count; i++)
		if (!strncmp(question->words[i], tag, length) && question->words[i][length] == ':')
			return op_fail(error, -EINVAL,
				       "'%s' is given twice; separate values with commas", tag);
	if (asprintf(&question->words[question->count], "%s:%s", tag, value) < 0)
		return op_fail_memory(error);
	question->count++;
	return 0;
}

/* NULL if it has a NUL. */
static char *text_of(struct op_cursor bytes)
{
	const char *start = bytes.left ? (const char *)bytes.next : "";

	return memchr(start, '\0', bytes.left) ? NULL : strndup(start, bytes.left);
}

int question_add(struct question *question, struct op_cursor name, struct op_cursor value,
		 struct op_error *error)
{
	OP_AUTO(op_freep) char *tag = text_of(name);
	OP_AUTO(op_freep) char *text = text_of(value);

	if (!tag || !text)
		return op_fail(error, -EINVAL, "a parameter has a NUL");
	if (!*tag && !*text)
		return 0;
	if (question->route == ROUTE_METRICS)
		return op_fail(error, -EINVAL, "/metrics takes no parameters");
	if (question->route == ROUTE_PPROF && !strcmp(tag, "seconds"))
		return take_seconds(question, text, error);
	for (size_t i = 0; i < OP_COUNT_OF(tags); i++)
		if (!strcmp(tag, tags[i]))
			return take_tag(question, tag, text, error);
	return op_fail(error, -EINVAL,
		       "'%s' is no parameter here; opserve(8) lists them: since, until, unit, app "
		       "and so on",
		       tag);
}

int question_end(struct question *question, struct op_error *error)
{
	OP_AUTO(spec_free) struct spec spec = { .is_untrusted = true };
	struct when_range range;
	int err = spec_parse((const char *const *)question->words, &spec, error);

	if (!err)
		err = when_parse_range(spec_single(&spec, SPEC_SINCE, NULL),
				       spec_single(&spec, SPEC_UNTIL, NULL),
				       op_clock(CLOCK_REALTIME), &range, error);
	if (err)
		return err;
	OP_FOR_EACH (name, &spec.values[SPEC_SESSION])
		if (name->text[0] == '.' || strchr(name->text, '/'))
			return op_fail(
				error, -EINVAL,
				"session takes the names of the store's sessions, not paths");
	question->is_of_past = spec_has(&spec, SPEC_SINCE) || spec_has(&spec, SPEC_UNTIL) ||
			       spec_has(&spec, SPEC_SESSION);
	if (question->is_of_past && question->seconds)
		return op_fail(
			error, -EINVAL,
			"seconds starts now, so it does not go with since, until or session");
	if (question->route == ROUTE_PPROF && !question->is_of_past && !question->seconds)
		question->seconds = USUAL_SECONDS;
	return 0;
}
