/* ophelp: lists the events that open on this machine, and answers questions about one. */
#include <inttypes.h>
#include <string.h>
#include <strings.h>

#include "libop/base/cleanup.h"
#include "libop/base/parse.h"
#include "libop/control/options.h"
#include "libop/control/settings.h"
#include "libop/perf/event_catalog.h"
#include "utils/ophelp/cpu_types.h"
#include "utils/ophelp/listing.h"
#include "utils/ophelp/trial.h"

#define PROGRAM "ophelp"

enum { OPTION_CALLGRAPH = OP_OPTION_OWN };

struct arguments {
	/* The letter of the question, or 0. */
	int question;
	const char *cpu_type;
	bool is_for_timer;
	bool shows_all;
	bool wants_xml;
	bool ignores_count;
	const char **operands;
};

static int take_option(void *context, int option, const char *argument, struct op_error *error)
{
	struct arguments *arguments = context;
	uint64_t depth;

	if (option == OPTION_CALLGRAPH)
		return op_parse_number(argument, OP_MAX_DEPTH, &depth)
			       ? 0
			       : op_fail(error, -EINVAL,
					 "--callgraph: '%s' is not a depth from 0 to %d", argument,
					 OP_MAX_DEPTH);
	if (option == 'c') {
		const char *type = cpu_type_translate(argument);

		arguments->is_for_timer = !strcmp(type, CPU_TYPE_TIMER);
		arguments->cpu_type = arguments->is_for_timer ? NULL : type;
	}
	arguments->wants_xml |= option == 'X';
	arguments->shows_all |= option == 'a';
	arguments->ignores_count |= option == 'i';
	if (!strchr("rdeuE", option))
		return 0;
	if (arguments->question)
		return op_fail(error, -EINVAL, "one question at a time, not -%c and -%c",
			       arguments->question, option);
	arguments->question = option;
	return 0;
}

static int choose_cpu_type(const char *type, struct op_error *error)
{
	char name[OP_EVENT_NAME_SIZE];

	if (setenv("LIBPFM_FORCE_PMU", type, 1) < 0)
		return op_fail_memory(error);
	if (op_events_vendor_model(name) && !strcasecmp(name, type))
		return 0;
	return op_fail(error, -EINVAL,
		       "--cpu-type: libpfm4 is missing or has no CPU '%s'; its names are such as "
		       "skl, icx and amd64_fam19h_zen3, or OProfile's i386/haswell",
		       type);
}

static int check_events(const struct arguments *arguments, struct op_error *error)
{
	enum op_event_use use = arguments->ignores_count ? OP_FOR_COUNTING : OP_FOR_SAMPLING;
	size_t count = 0;

	for (const char **operand = arguments->operands; *operand; operand++) {
		OP_AUTO(op_freep) char *copy = strdup(*operand);
		char *rest = copy;
		struct op_event event;

		if (!copy)
			return op_fail_memory(error);
		for (const char *item; (item = op_next_event(&rest)); count++) {
			int err = op_event_parse_at((struct op_event_site){ 0 }, item, use, &event,
						    error);

			if (!err && !arguments->cpu_type) {
				op_event_fall_back(&event, use, op_terminal_warner(PROGRAM));
				err = trial_open(&event, use, error);
			}
			if (err)
				return err;
		}
	}
	if (!count || count > OP_MAX_EVENTS)
		return op_fail(error, -EINVAL, "--check-events takes 1 to %d events",
			       OP_MAX_EVENTS);
	for (size_t i = 0; i < count; i++)
		printf("%zu%c", i, i + 1 < count ? ' ' : '\n');
	return 0;
}

/* Only x86 has unit masks; they are the second byte of a raw code. */
static uint64_t unit_mask_of(const struct op_event *event)
{
#ifdef __x86_64__
	if (event->type == PERF_TYPE_RAW && !event->unit_mask)
		return event->config >> 8 & 0xff;
#endif
	return event->unit_mask ? event->unit_mask : op_events_default_mask(event->name);
}

static int describe(int question, const char *text, struct op_error *error)
{
	struct op_event event;
	int err = op_event_parse(text, &event, error);

	if (!err && event.is_hidden)
		err = trial_open(&event, OP_FOR_COUNTING, error);
	if (!err)
		printf("%" PRIu64 "\n", question == 'u'	  ? unit_mask_of(&event)
					: question == 'E' ? event.parts[0].config[1]
							  : event.config);
	return err;
}

static int answer(const struct arguments *arguments, struct op_error *error)
{
	const char *operand = arguments->operands[0];
	int question = arguments->question;
	char name[OP_EVENT_NAME_SIZE];

	if (arguments->cpu_type && choose_cpu_type(arguments->cpu_type, error))
		return -EINVAL;
	if (question == 'e')
		return check_events(arguments, error);

	bool takes_none = question == 'r' || question == 'd';

	if (operand && (takes_none || arguments->operands[1]))
		return op_fail(error, -EINVAL, "unexpected argument '%s'; see ophelp --help",
			       arguments->operands[!takes_none]);
	if (question == 'r')
		puts(!arguments->is_for_timer &&
				     op_events_cpu_type((struct op_event_site){ 0 }, name)
			     ? name
			     : CPU_TYPE_TIMER);
	if (question == 'd')
		puts(OP_DEFAULT_EVENT ":0:0:1:1");
	if (takes_none)
		return 0;
	if (question && !operand)
		return op_fail(error, -EINVAL, "-%c needs an event", question);
	if (operand && (question || !strpbrk(operand, "*?[")))
		return describe(question, operand, error);
	return listing_print((struct listing_options){ operand, arguments->shows_all,
						       arguments->cpu_type, arguments->is_for_timer,
						       arguments->wants_xml },
			     error);
}

int main(int argc, char **argv)
{
	const struct poptOption table[] = {
		OP_FLAG("all", 'a', 'a', "also list the events that do not open"),
		OP_FLAG("xml", 'X', 'X', "list them in OProfile's XML"),
		OP_VALUED("cpu-type", 'c', 'c', "TYPE", "use libpfm4's table of another CPU"),
		OP_FLAG("get-cpu-type", 'r', 'r', "print the type of this machine's CPU"),
		OP_FLAG("get-default-event", 'd', 'd',
			"print the event that is sampled by default"),
		OP_FLAG("check-events", 'e', 'e', "open the events that follow, or say why not"),
		OP_FLAG("ignore-count", 'i', 'i', "with -e: they are for ocount, without a count"),
		OP_FLAG("unit-mask", 'u', 'u', "print the event's unit mask"),
		OP_FLAG("extra-mask", 'E', 'E', "print the value of its extra register"),
		{ "callgraph", 0, POPT_ARG_STRING | POPT_ARGFLAG_DOC_HIDDEN, NULL, OPTION_CALLGRAPH,
		  NULL, NULL },
		POPT_TABLEEND,
	};
	struct arguments arguments = { 0 };
	struct op_command command = { PROGRAM,	   "[OPTION...] [PATTERN | EVENT...]",
				      table,	   OP_OPERANDS,
				      take_option, &arguments };
	OP_AUTO(op_options_free) struct op_options options = { 0 };
	struct op_error error;
	int result = op_options_parse(&command, argc, argv, stdout, &options, &error);

	arguments.operands = options.operands;
	if (!result && !options.answered)
		result = answer(&arguments, &error);
	return op_exit_status(PROGRAM, result, &error);
}
