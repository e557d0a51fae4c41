/* opreport: says where the samples of a session fell. */
#include <string.h>
#include <sys/stat.h>

#include "libop/base/cleanup.h"
#include "libop/base/parse.h"
#include "libop/control/options.h"
#include "utils/format/format.h"
#include "utils/profile/quality.h"

#define PROGRAM "opreport"

static const struct format {
	const char *name;
	format_fn *write;
	/* It shows the stacks of the first event. */
	bool needs_callers;
} formats[] = {
	{ "text", format_text, false },
	{ "json", format_json, false },
	{ "folded", format_folded, true },
};

struct arguments {
	const char *session_dir;
	const char *output_file;
	const struct format *format;
	struct format_options options;
	struct profile_query query;
	bool keeps_mangling;
};

enum { OPTION_SESSION_DIR = OP_OPTION_OWN, OPTION_FORMAT };

static const struct poptOption option_table[] = {
	OP_VALUED("session-dir", 0, OPTION_SESSION_DIR, "DIR",
		  "./" OP_LOCAL_SESSION_DIR " if it exists, else " OP_SERVICE_SESSION_DIR),
	OP_FLAG("symbols", 'l', 'l', "a row per symbol"),
	OP_FLAG("details", 'd', 'd', "a row per symbol, with its addresses"),
	OP_VALUED("merge", 'm', 'm', "LIST", "add up cpu, tid, tgid, lib, unitmask, all"),
	OP_VALUED("threshold", 't', 't', "PERCENT", "hide smaller rows"),
	OP_FLAG("exclude-dependent", 'x', 'x', "only samples in each application's own image"),
	OP_FLAG("global-percent", '%', '%', "nested rows show their share of the whole"),
	OP_FLAG("show-address", 'w', 'w', "add each symbol's address"),
	OP_FLAG("long-filenames", 'f', 'f', "show full paths"),
	OP_FLAG("no-header", 'n', 'n', "leave out the headers"),
	OP_VALUED("demangle", 'D', 'D', "STYLE", "none or normal"),
	OP_VALUED("format", 0, OPTION_FORMAT, "FORMAT", "text, json or folded"),
	OP_VALUED("output-file", 'o', 'o', "FILE", "write to this file"),
	POPT_TABLEEND,
};

static int take_merge(struct arguments *arguments, const char *text, struct op_error *error)
{
	struct report_options *report = &arguments->options.report;
	OP_AUTO(op_freep) char *copy = strdup(text);
	char *list = copy;

	if (!copy)
		return op_fail_memory(error);
	for (const char *item; (item = op_next_item(&list));) {
		bool all = !strcmp(item, "all");
		bool cpu = !strcmp(item, "cpu");
		bool tid = !strcmp(item, "tid");
		bool tgid = !strcmp(item, "tgid");
		bool lib = !strcmp(item, "lib") || !strcmp(item, "library");

		/* None of our events has unit masks to merge. */
		if (!all && !cpu && !tid && !tgid && !lib && strcmp(item, "unitmask") != 0)
			return op_fail(
				error, -EINVAL,
				"--merge: '%s' is none of cpu, tid, tgid, lib, unitmask, all",
				item);
		report->merges_cpus |= all || cpu;
		report->merges_threads |= tid;
		report->merges_processes |= all || tgid;
		arguments->query.merges_libraries |= all || lib;
	}
	return 0;
}

static int take_threshold(struct arguments *arguments, const char *text, struct op_error *error)
{
	char *end;
	double percent = strtod(text, &end);

	if (end == text || (*end && strcmp(end, "%") != 0) || !(percent >= 0 && percent <= 100))
		return op_fail(error, -EINVAL,
			       "--threshold: '%s' is not a percentage from 0 to 100", text);
	arguments->options.report.threshold = percent;
	return 0;
}

static int take_format(struct arguments *arguments, const char *name, struct op_error *error)
{
	for (size_t i = 0; i < OP_COUNT_OF(formats); i++) {
		if (!strcmp(name, formats[i].name)) {
			arguments->format = &formats[i];
			return 0;
		}
	}
	return op_fail(error, -EINVAL, "--format: '%s' is none of text, json, folded", name);
}

static int take_option(void *context, int option, const char *argument, struct op_error *error)
{
	struct arguments *arguments = context;
	struct format_options *options = &arguments->options;

	switch (option) {
	case OPTION_SESSION_DIR:
		arguments->session_dir = argument;
		break;
	case 'l':
		if (options->report.view == REPORT_SUMMARY)
			options->report.view = REPORT_SYMBOLS;
		break;
	case 'd':
		options->report.view = REPORT_DETAILS;
		options->shows_addresses = true;
		break;
	case 'm':
		return take_merge(arguments, argument, error);
	case 't':
		return take_threshold(arguments, argument, error);
	case 'x':
		arguments->query.excludes_dependent = true;
		break;
	case '%':
		options->report.has_global_percent = true;
		break;
	case 'w':
		options->shows_addresses = true;
		break;
	case 'f':
		options->has_long_filenames = true;
		break;
	case 'n':
		options->has_no_header = true;
		break;
	case 'D':
		arguments->keeps_mangling = !strcmp(argument, "none");
		if (!arguments->keeps_mangling && strcmp(argument, "normal") != 0)
			return op_fail(error, -EINVAL,
				       "--demangle: '%s' is neither none nor normal", argument);
		break;
	case OPTION_FORMAT:
		return take_format(arguments, argument, error);
	default:
		arguments->output_file = argument;
	}
	return 0;
}

static int check_arguments(const struct arguments *arguments, struct op_error *error)
{
	const struct format_options *options = &arguments->options;

	if (options->shows_addresses && options->report.view == REPORT_SUMMARY)
		return op_fail(error, -EINVAL, "--show-address needs --symbols");
	if (options->report.has_global_percent && options->report.view == REPORT_SYMBOLS)
		return op_fail(error, -EINVAL, "--global-percent needs the summary or --details");
	if (arguments->query.excludes_dependent && arguments->query.merges_libraries)
		return op_fail(error, -EINVAL, "--exclude-dependent does not go with --merge=lib");
	return 0;
}

static const char *default_session_dir(void)
{
	struct stat status;
	bool has_local = !stat(OP_LOCAL_SESSION_DIR, &status) && S_ISDIR(status.st_mode);
	const char *path = has_local ? "./" OP_LOCAL_SESSION_DIR : OP_SERVICE_SESSION_DIR;

	fprintf(stderr, "Using %s for the session directory.\n", path);
	return path;
}

static int write_report(const struct arguments *arguments, const struct profile *profile,
			struct namer *namer, struct op_error *error)
{
	const char *path = arguments->output_file;

	if (path && !freopen(path, "we", stdout))
		return op_fail_system(error, op_errno(), "cannot write %s", path);
	if (arguments->format->write(stdout, profile, namer, &arguments->options))
		return op_fail_memory(error);
	/* Before the warnings, so that on a terminal they are not scrolled away. */
	return fflush(stdout) ? op_fail_system(error, op_errno(), "cannot write the report") : 0;
}

OP_DEFINE_CLEANUP(struct namer, namer_destroy)

static int run(const struct arguments *arguments, const char *const *words, struct op_error *error)
{
	const struct op_warner warner = op_terminal_warner(PROGRAM);
	OP_AUTO(spec_free) struct spec spec = { 0 };
	OP_AUTO(profile_free) struct profile profile = { .query = arguments->query };
	OP_AUTO(namer_destroyp) struct namer *namer = NULL;
	int err = check_arguments(arguments, error);

	profile.query.spec = &spec;
	profile.query.with_callers = arguments->format->needs_callers;
	if (!err)
		err = spec_parse(words, &spec, error);
	if (!err)
		err = profile_load(&profile,
				   arguments->session_dir ? arguments->session_dir
							  : default_session_dir(),
				   warner, error);
	if (!err && arguments->format->needs_callers && !profile.events.items[0].samples)
		err = op_fail(
			error, -ENODATA,
			"the first event, %s, has no samples here; choose another with event:NAME",
			profile.sum.counters.items[0].event.name);
	if (!err && namer_create(&profile, !arguments->keeps_mangling, warner, &namer))
		err = op_fail_memory(error);
	if (!err)
		err = write_report(arguments, &profile, namer, error);
	if (!err)
		namer_explain(namer);
	/* Losses may also be why there was nothing to report. */
	profile_warn_about_quality(&profile, warner);
	return err;
}

int main(int argc, char **argv)
{
	struct arguments arguments = { .format = &formats[0] };
	struct op_command command = { PROGRAM,	    "[OPTION...] [SPECIFICATION...]",
				      option_table, OP_OPERANDS,
				      take_option,  &arguments };
	OP_AUTO(op_options_free) struct op_options options = { 0 };
	struct op_error error;
	int err = op_options_parse(&command, argc, argv, stdout, &options, &error);

	if (!err && !options.answered)
		err = run(&arguments, options.operands, &error);
	return op_exit_status(PROGRAM, err, &error);
}
