/* optop: shows what is hot now, or was a while ago. */
#include <locale.h>

#include "libop/base/cleanup.h"
#include "libop/base/parse.h"
#include "utils/optop/interact.h"

#define PROGRAM "optop"

enum { OPTION_SESSION_DIR = OP_OPTION_OWN, OPTION_SINCE, OPTION_UNTIL, OPTION_SPAN, OPTION_BY };

static const struct poptOption option_table[] = {
	OP_VALUED("session-dir", 0, OPTION_SESSION_DIR, "DIR",
		  "the store to show (" OP_SERVICE_SESSION_DIR ")"),
	OP_VALUED("by", 0, OPTION_BY, "KEY", "start with the list by unit, pid or symbol (symbol)"),
	OP_VALUED("delay", 'd', 'd', "TIME", "between refreshes (2s)"),
	OP_VALUED("span", 0, OPTION_SPAN, "TIME", "how much of the latest time to show (5s)"),
	OP_VALUED("since", 0, OPTION_SINCE, "TIME", "start in the past: 10m, 03:12, ISO 8601"),
	OP_VALUED("until", 0, OPTION_UNTIL, "TIME", "and show up to then"),
	OP_VALUED("demangle", 'D', 'D', "STYLE", "none, normal or smart"),
	POPT_TABLEEND,
};

struct arguments {
	/* For the session directory, the times and the style. */
	struct request request;
	enum level level;
	uint64_t delay;
	uint64_t span;
};

static int take_time(const char *name, const char *text, uint64_t *ret, struct op_error *error)
{
	if (op_parse_duration(text, ret) && *ret >= OP_SECOND / 10 && *ret <= OP_MINUTE)
		return 0;
	return op_fail(error, -EINVAL, "--%s: '%s' is not a time from 100ms to 1m", name, text);
}

static int take_level(const char *text, enum level *ret, struct op_error *error)
{
	static const char *const keys[] = { "unit", "pid", "symbol" };

	for (*ret = 0; *ret < OP_COUNT_OF(keys); ++*ret)
		if (!strcmp(text, keys[*ret]))
			return 0;
	return op_fail(error, -EINVAL, "--by: '%s' is none of unit, pid, symbol", text);
}

static int take_option(void *context, int option, const char *argument, struct op_error *error)
{
	struct arguments *arguments = context;

	switch (option) {
	case OPTION_SESSION_DIR:
		arguments->request.session_dir = argument;
		return 0;
	case OPTION_SINCE:
		arguments->request.since = argument;
		return 0;
	case OPTION_UNTIL:
		arguments->request.until = argument;
		return 0;
	case OPTION_BY:
		return take_level(argument, &arguments->level, error);
	case OPTION_SPAN:
		return take_time("span", argument, &arguments->span, error);
	case 'd':
		return take_time("delay", argument, &arguments->delay, error);
	default:
		return request_take(&arguments->request, option, argument, error);
	}
}

static int run(const struct arguments *arguments, const char *const *words, struct op_error *error)
{
	const struct request *request = &arguments->request;
	OP_AUTO(top_free)
	struct top top = { .reel = { words, request->style, .span = arguments->span },
			   .lexicon.style = request->style,
			   .level = arguments->level };
	int err = reel_open(&top.reel, request->session_dir, request->since, request->until, error);

	if (!err)
		err = top_load(&top, error);
	return err ? err : interact(&top, arguments->delay, error);
}

int main(int argc, char **argv)
{
	struct arguments arguments = {
		.request = { .session_dir = OP_SERVICE_SESSION_DIR, .style = NAMES_BRIEF },
		.level = LEVEL_FUNCTIONS,
		.delay = 2 * OP_SECOND,
		.span = 5 * OP_SECOND,
	};
	struct op_command command = { PROGRAM,	    "[OPTION...] [SPECIFICATION...]",
				      option_table, OP_OPERANDS,
				      take_option,  &arguments };
	OP_AUTO(op_options_free) struct op_options options = { 0 };
	struct op_error error;
	int err = op_options_parse(&command, argc, argv, stdout, &options, &error);

	setlocale(LC_CTYPE, "");
	if (!err && !options.answered)
		err = run(&arguments, options.operands, &error);
	return op_exit_status(PROGRAM, err, &error);
}
