/* What opserve makes of a request, once libmicrohttpd has taken it apart. */
#include "tests/fuzz/fuzz.h"
#include "utils/opserve/guard.h"
#include "utils/opserve/question.h"
#include "utils/profile/spec.h"

#define TOKEN "0123456789abcdef"

static void check_reach(const struct question *question)
{
	OP_AUTO(spec_free) struct spec spec = { .is_untrusted = true };
	struct op_error error;

	expect(!spec_parse((const char *const *)question->words, &spec, &error));
	expect(!spec_has(&spec, SPEC_ARCHIVE) && !spec_has(&spec, SPEC_ANY_IMAGE));
	OP_FOR_EACH (name, &spec.values[SPEC_SESSION])
		expect(!strchr(name->text, '/') && strcmp(name->text, "..") != 0);
	expect(question->seconds <= QUESTION_LONGEST_SCRAPE);
	expect(!question->seconds == (question->route != ROUTE_PPROF || question->is_of_past));
}

/* A path, and then names and values. */
static void run_question(struct op_cursor input)
{
	OP_AUTO(question_free) struct question question = { 0 };
	OP_AUTO(op_freep) char *path = fuzz_text(fuzz_part(&input));
	struct op_error error;
	int err = question_begin(&question, path, &error);

	while (!err && input.left) {
		struct op_cursor name = fuzz_part(&input);

		err = question_add(&question, name, fuzz_part(&input), &error);
	}
	if (!err)
		err = question_end(&question, &error);
	if (err)
		fuzz_touch_text(error.message);
	else
		check_reach(&question);
}

/* Host, and Authorization. */
static void run_headers(struct op_cursor input)
{
	const struct guard guard = { .token = TOKEN };
	OP_AUTO(op_freep) char *host = fuzz_text(fuzz_part(&input));
	OP_AUTO(op_freep) char *authorization = fuzz_text(input);
	const char *offered = guard_bearer(authorization);

	expect(guard_is_token(&guard, offered) == (offered && !strcmp(offered, TOKEN)));
	if (!guard_is_our_host(&guard, host, ""))
		return;

	char *port = strchr(host[0] == '[' ? strchr(host, ']') : host, ':');

	if (port)
		*port = '\0';
	expect(!strcasecmp(host, "localhost") || !strcmp(host, "127.0.0.1") ||
	       !strcmp(host, "[::1]"));
}

const struct fuzz_target serve_targets[] = {
	{ "http-question", run_question },
	{ "http-headers", run_headers },
	{ 0 },
};
