/* opreport: says where the samples of a session fell. */
#include <string.h>

#include "libop/base/cleanup.h"
#include "utils/format/format.h"
#include "utils/profile/calls.h"
#include "utils/profile/merged.h"
#include "utils/profile/quality.h"
#include "utils/profile/shortfall.h"
#include "utils/request.h"

#define PROGRAM "opreport"

static const struct format {
	const char *name;
	format_fn *write;
	/* These are NULL if it has no such view. */
	format_fn *write_timeline;
	format_fn *write_tree;
	format_fn *write_calls;
	format_diff_fn *write_diff;
	/* It shows the stacks of the first event. */
	bool needs_callers;
} formats[] = {
	{ "text", format_text, format_chart, format_text_tree, format_text_calls, format_text_diff,
	  false },
	{ "json", format_json, format_json_timeline, format_json_tree, format_json_calls,
	  format_json_diff, false },
	{ "folded", format_folded, NULL, NULL, NULL, NULL, true },
};

struct arguments {
	struct request request;
	/* In a comparison. It borrows the other's filters. */
	struct request old;
	const char *output_file;
	bool wants_callgraph;
	bool wants_calls;
	const struct format *format;
	/* Its report options are the request's, once all are known. */
	struct format_options options;
};

static void arguments_free(struct arguments *arguments)
{
	arguments->old.symbols = arguments->old.through = (struct symbol_filter){ 0 };
	request_free(&arguments->old);
	request_free(&arguments->request);
}

enum {
	OPTION_FORMAT = REQUEST_OPTION_OWN,
	OPTION_BY,
	OPTION_TIMELINE,
	OPTION_CALLS,
	OPTION_TREE,
	OPTION_NO_INLINE
};

enum { TIMELINE_STEPS = 60 };

/* In percent. It leaves a tree at most 200 branches. */
#define TREE_THRESHOLD 0.5

static const struct poptOption option_table[] = {
	OP_FLAG("symbols", 'l', 'l', "a row per symbol"),
	OP_FLAG("details", 'd', 'd', "a row per symbol, with its addresses"),
	OP_FLAG("callgraph", 'c', 'c', "each symbol with its callers and callees"),
	{ "tree", 0, POPT_ARG_STRING | POPT_ARGFLAG_OPTIONAL, NULL, OPTION_TREE,
	  "a call tree: top-down, or with =callers bottom-up", "callees|callers" },
	OP_FLAG("calls", 0, OPTION_CALLS, "traced calls by path, with their counts and latencies"),
	OP_FLAG("no-inline", 0, OPTION_NO_INLINE,
		"no frames for inlined calls in trees and folded"),
	OP_VALUED(
		"by", 0, OPTION_BY, "LIST",
		"a row per app, comm, unit, container, pod, cgroup, cmdline, pid, tid, cpu, "
		"image, symbol, file, line; with --sample data also mapping, variable, address, "
		"cacheline, latency, access, level, tlb, snoop, abort, target, arc, field, value, "
		"derived"),
	OP_FLAG("timeline", 0, OPTION_TIMELINE, "cores over time, for each row of --by (app)"),
	OP_FLAG("debug-info", 'g', 'g', "add each symbol's source file and line"),
	OP_FLAG("global-percent", '%', '%', "nested rows show their share of the whole"),
	OP_FLAG("show-address", 'w', 'w', "add each symbol's address"),
	OP_FLAG("long-filenames", 'f', 'f', "show full paths"),
	OP_FLAG("no-header", 'n', 'n', "leave out the headers"),
	OP_VALUED("format", 0, OPTION_FORMAT, "FORMAT", "text, json or folded"),
	OP_VALUED("output-file", 'o', 'o', "FILE", "write to this file"),
	OP_GROUP(request_options, "Samples and names:"),
	POPT_TABLEEND,
};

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

static int take_tree(struct report_options *report, const char *name, struct op_error *error)
{
	if (!name || !strcmp(name, "callees") || !strcmp(name, "top-down"))
		report->tree = REPORT_TREE_OF_CALLEES;
	else if (!strcmp(name, "callers") || !strcmp(name, "bottom-up"))
		report->tree = REPORT_TREE_OF_CALLERS;
	else
		return op_fail(error, -EINVAL, "--tree: '%s' is neither callees nor callers", name);
	return 0;
}

static int take_option(void *context, int option, const char *argument, struct op_error *error)
{
	struct arguments *arguments = context;
	struct format_options *options = &arguments->options;
	struct report_options *report = &arguments->request.report;

	switch (option) {
	case 'l':
		if (report->view == REPORT_SUMMARY)
			report->view = REPORT_SYMBOLS;
		break;
	case 'd':
		report->view = REPORT_DETAILS;
		options->shows_addresses = true;
		break;
	case 'c':
		arguments->wants_callgraph = true;
		if (report->view == REPORT_SUMMARY)
			report->view = REPORT_SYMBOLS;
		break;
	case OPTION_CALLS:
		arguments->wants_calls = true;
		break;
	case OPTION_TREE:
		return take_tree(report, argument, error);
	case OPTION_NO_INLINE:
		arguments->request.profile.query.without_inlined = true;
		break;
	case OPTION_BY:
		return group_keys_parse(&report->keys, argument, error);
	case OPTION_TIMELINE:
		arguments->request.profile.query.most_steps = TIMELINE_STEPS;
		break;
	case 'g':
		report->has_lines = true;
		break;
	case '%':
		report->has_global_percent = true;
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
	case OPTION_FORMAT:
		return take_format(arguments, argument, error);
	case 'o':
		arguments->output_file = argument;
		break;
	default:
		return request_take(&arguments->request, option, argument, error);
	}
	return 0;
}

static int check_stack_views(const struct arguments *arguments, struct op_error *error)
{
	const struct report_options *report = &arguments->request.report;
	bool is_timeline = arguments->request.profile.query.most_steps;

	if (arguments->wants_callgraph &&
	    (report->view == REPORT_DETAILS || report->keys.count || report->tree || is_timeline))
		return op_fail(
			error, -EINVAL,
			"--callgraph does not go with --details, --by, --tree or --timeline");
	if ((arguments->wants_callgraph || report->tree) && !arguments->format->write_tree)
		return op_fail(error, -EINVAL, "--callgraph and --tree go with text or json");
	if (!report->tree)
		return 0;
	if (report->view != REPORT_SUMMARY || is_timeline || report->has_lines ||
	    arguments->options.shows_addresses)
		return op_fail(error, -EINVAL,
			       "--tree does not go with -l, -d, -g, -w or --timeline");
	for (size_t i = 0; i < report->keys.count; i++)
		if (report->keys.items[i]->aspect == PROFILE_CODE)
			return op_fail(error, -EINVAL,
				       "--tree goes with keys that say who ran, not with --by=%s",
				       report->keys.items[i]->name);
	return 0;
}

static int check_calls(const struct arguments *arguments, struct op_error *error)
{
	const struct request *request = &arguments->request;
	const struct report_options *report = &request->report;

	if (!arguments->format->write_calls)
		return op_fail(error, -EINVAL, "--calls goes with text or json");
	if (report->view != REPORT_SUMMARY || report->keys.count || report->tree ||
	    request->profile.query.most_steps || symbol_filter_is_set(&request->symbols))
		return op_fail(
			error, -EINVAL,
			"--calls does not go with -l, -d, -c, -i, -e, --by, --tree or --timeline");
	return 0;
}

static int check_arguments(const struct arguments *arguments, struct op_error *error)
{
	const struct request *request = &arguments->request;
	const struct report_options *report = &request->report;
	bool is_summary = report->view == REPORT_SUMMARY;
	int err = arguments->wants_calls ? check_calls(arguments, error) : 0;

	if (!err)
		err = check_stack_views(arguments, error);
	if (err)
		return err;
	if (request->profile.query.most_steps &&
	    (!is_summary || !arguments->format->write_timeline))
		return op_fail(error, -EINVAL, "--timeline goes with --by, and with text or json");
	if (report->keys.count && !is_summary)
		return op_fail(error, -EINVAL, "--by does not go with --symbols or --details");
	if (report->keys.count && arguments->format->needs_callers)
		return op_fail(error, -EINVAL, "--by does not go with --format=%s",
			       arguments->format->name);
	if (arguments->options.shows_addresses && is_summary)
		return op_fail(error, -EINVAL, "--show-address needs --symbols");
	if (report->has_lines && is_summary)
		return op_fail(error, -EINVAL, "--debug-info needs --symbols");
	if (symbol_filter_is_set(&request->symbols) && is_summary && !report->keys.count &&
	    !report->tree && !arguments->format->needs_callers)
		return op_fail(error, -EINVAL,
			       "--include-symbols and --exclude-symbols need --symbols or --by");
	if (report->has_global_percent && report->view == REPORT_SYMBOLS &&
	    !arguments->wants_callgraph)
		return op_fail(error, -EINVAL,
			       "--global-percent needs the summary, --details or --callgraph");
	if (request->profile.query.excludes_dependent && request->profile.query.merges_libraries)
		return op_fail(error, -EINVAL, "--exclude-dependent does not go with --merge=lib");
	return 0;
}

static unsigned ignored_aspects(const struct request *request)
{
	const struct group_keys *keys = &request->report.keys;
	unsigned ignored = PROFILE_ASPECTS;

	if (!keys->count || request->report.tree || symbol_filter_is_set(&request->symbols))
		ignored &= ~(unsigned)PROFILE_CODE;
	for (size_t i = 0; i < keys->count; i++)
		ignored &= ~keys->items[i]->aspect;
	return ignored;
}

static void settle_arguments(struct arguments *arguments)
{
	struct request *request = &arguments->request;

	if (request->report.keys.count)
		request->report.view = REPORT_GROUPS;
	if ((request->report.keys.count || request->report.tree || arguments->wants_calls) &&
	    !request->has_chosen_style)
		request->style = NAMES_BRIEF;
	if (arguments->wants_callgraph) {
		request->report.view = REPORT_CALLGRAPH;
		request->needs_stacks = "--callgraph";
	}
	if (request->report.tree) {
		request->needs_stacks = "--tree";
		if (!request->has_chosen_threshold)
			request->report.threshold = TREE_THRESHOLD;
	}
	request->report.separates_versions =
		request->report.has_lines || request->report.view == REPORT_DETAILS;
	request->profile.query.needs_source =
		request->report.has_lines ||
		group_keys_without_source(&request->report.keys).count < request->report.keys.count;
	request->profile.query.with_callers =
		arguments->format->needs_callers || request->needs_stacks || arguments->wants_calls;
	request->profile.query.without_inlined |= arguments->wants_calls;
	request->profile.query.ignored = ignored_aspects(request);
	request->profile.query.details = group_keys_family(&request->report.keys);
	arguments->options.report = request->report;
}

static int check_comparison(const struct arguments *arguments, struct op_error *error)
{
	const struct report_options *report = &arguments->request.report;

	if (arguments->request.needs_stacks)
		return op_fail(error, -EINVAL,
			       "a comparison does not go with %s; through: chooses stacks for one",
			       arguments->request.needs_stacks);
	if (report->view != REPORT_SYMBOLS && report->view != REPORT_GROUPS)
		return op_fail(error, -EINVAL, "a comparison needs --symbols or --by");
	if (!arguments->format->write_diff || arguments->request.profile.query.most_steps ||
	    report->has_lines || arguments->options.shows_addresses)
		return op_fail(error, -EINVAL,
			       "a comparison is text or json, without --timeline, -g and -w");
	return 0;
}

static int print(const struct arguments *arguments, const struct diff *diff)
{
	const struct request *request = &arguments->request;
	const struct format *format = arguments->format;

	if (diff)
		return format->write_diff(stdout, diff, &arguments->options);
	if (arguments->wants_calls)
		return format->write_calls(stdout, &request->profile, request->namer,
					   &arguments->options);
	if (request->report.tree)
		return format->write_tree(stdout, &request->profile, request->namer,
					  &arguments->options);
	return (request->profile.query.most_steps ? format->write_timeline : format->write)(
		stdout, &request->profile, request->namer, &arguments->options);
}

static int write_report(const struct arguments *arguments, struct op_error *error)
{
	const struct diff_input inputs[DIFF_SIDES] = {
		{ &arguments->old.profile, arguments->old.namer },
		{ &arguments->request.profile, arguments->request.namer },
	};
	OP_AUTO(diff_free) struct diff diff = { 0 };
	const char *path = arguments->output_file;
	int err = arguments->old.namer ? diff_build(&diff, inputs, &arguments->options.report,
						    arguments->options.has_long_filenames, error)
				       : 0;

	if (err)
		return err;
	if (path && !freopen(path, "we", stdout))
		return op_fail_system(error, op_errno(), "cannot write %s", path);
	if (print(arguments, arguments->old.namer ? &diff : NULL))
		return op_fail_memory(error);
	/* Before the warnings, so that on a terminal they are not scrolled away. */
	return fflush(stdout) ? op_fail_system(error, op_errno(), "cannot write the report") : 0;
}

static int load(struct request *request, const char *const *words, bool needs_first_event,
		struct op_error *error)
{
	const struct profile *profile = &request->profile;
	int err = request_load(request, words, op_terminal_warner(PROGRAM), error);

	if (!err)
		err = group_keys_check(&request->report.keys, profile, error);
	if (!err && profile->query.details)
		err = details_show(&request->profile, op_terminal_warner(PROGRAM), error);
	if (!err && needs_first_event && !profile->events.items[0].samples)
		err = op_fail(
			error, -ENODATA,
			"the first event, %s, has no samples here; choose another with event:NAME",
			profile->sum.counters.items[0].event.name);
	return err;
}

static int load_both(struct arguments *arguments, const struct spec_pair *pair,
		     struct op_error *error)
{
	int err = check_comparison(arguments, error);

	if (err)
		return err;
	arguments->old = arguments->request;
	err = load(&arguments->old, pair->sides[DIFF_OLD].items, false, error);
	if (err) {
		op_error_prefix(error, "the old profile");
		return err;
	}
	arguments->request.session_dir = arguments->old.session_dir;
	err = load(&arguments->request, pair->sides[DIFF_NEW].items, true, error);
	if (err)
		op_error_prefix(error, "the new profile");
	return err;
}

static void explain(const struct request *request, bool has_report)
{
	const struct op_warner warner = op_terminal_warner(PROGRAM);

	if (has_report && request->namer) {
		shortfall_explain(&request->profile, request->namer,
				  request->profile.query.needs_source ||
					  request->profile.query.with_callers ||
					  request->report.view == REPORT_DETAILS,
				  warner);
		merged_explain(&request->profile, request->namer, warner);
	}
	/* Losses may also be why there was nothing to report. */
	profile_warn_about_quality(&request->profile, warner);
}

static int run(struct arguments *arguments, const char *const *words, struct op_error *error)
{
	OP_AUTO(spec_pair_free) struct spec_pair pair = { 0 };
	struct request *request = &arguments->request;
	bool is_timeline = request->profile.query.most_steps;
	int err = check_arguments(arguments, error);

	if (!err && is_timeline && !request->report.keys.count)
		err = group_keys_parse(&request->report.keys, "app", error);
	settle_arguments(arguments);
	if (!err)
		err = spec_split(words, &pair, error);
	if (!err && pair.sides[DIFF_OLD].count)
		err = load_both(arguments, &pair, error);
	else if (!err)
		err = load(request, words,
			   is_timeline || request->report.tree || arguments->format->needs_callers,
			   error);
	if (!err && arguments->wants_calls)
		err = request_asks_through(request)
			      ? op_fail(error, -EINVAL,
					"--calls does not go with through or not-through")
			      : call_paths_check(&request->profile, op_terminal_warner(PROGRAM),
						 error);
	if (!err)
		err = write_report(arguments, error);
	explain(&arguments->old, !err);
	explain(request, !err);
	if (!err)
		profile_warn_about_overlap(&arguments->old.profile, &request->profile,
					   op_terminal_warner(PROGRAM));
	return err;
}

/* popt would take the first word of the specification for the value of a bare --tree. */
static void spell_out_tree(char **argv)
{
	for (; *argv && strcmp(*argv, "--") != 0; argv++)
		if (!strcmp(*argv, "--tree"))
			*argv = (char *)"--tree=callees";
}

int main(int argc, char **argv)
{
	OP_AUTO(arguments_free)
	struct arguments arguments = { .request.style = NAMES_FULL, .format = &formats[0] };
	struct op_command command = { PROGRAM,	    "[OPTION...] [SPECIFICATION...]",
				      option_table, OP_OPERANDS,
				      take_option,  &arguments };
	OP_AUTO(op_options_free) struct op_options options = { 0 };
	struct op_error error;

	spell_out_tree(argv);

	int err = op_options_parse(&command, argc, argv, stdout, &options, &error);

	if (!err && !options.answered)
		err = run(&arguments, options.operands, &error);
	return op_exit_status(PROGRAM, err, &error);
}
