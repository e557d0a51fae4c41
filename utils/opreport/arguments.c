#include "utils/opreport/arguments.h"

#include "libop/base/cleanup.h"
#include "utils/format/pprof.h"
#include "utils/opreport/conflicts.h"
#include "utils/page/page.h"

#define FORMAT_NAMES "text, json, folded, xml, csv, pprof, speedscope, callgrind, svg, html"

static const struct format formats[] = {
	{ "text", format_text, format_chart, format_text_tree, format_text_calls, format_text_diff,
	  .needs_callers = false },
	{ "json", format_json, format_json_timeline, format_json_tree, format_json_calls,
	  format_json_diff, .needs_callers = false },
	{ "folded", format_folded, .needs_callers = true },
	{ "csv", format_csv, format_csv_timeline, format_csv_tree, format_csv_calls,
	  format_csv_diff, .needs_callers = false },
	{ "pprof", format_pprof, .needs_callers = true, .export_options = "bdglw",
	  .missing = PPROF_MISSING },
	{ "speedscope", format_speedscope, .needs_callers = true, .export_options = "bl" },
	{ "callgrind", format_callgrind, .needs_callers = true, .export_options = "cdglw" },
	{ "xml", format_xml, .needs_callers = false },
	{ "svg", format_svg, .needs_callers = true, .write_pair = format_svg_pair },
	{ "html", format_html, .needs_callers = true, .write_pair = format_html_pair,
	  .prepare = page_prepare },
};

void arguments_free(struct arguments *arguments)
{
	arguments->old.symbols = arguments->old.through = (struct symbol_filter){ 0 };
	request_free(&arguments->old);
	request_free(&arguments->request);
	xml_command_free(&arguments->xml);
	op_options_free(&arguments->parsed);
}

enum {
	OPTION_FORMAT = REQUEST_OPTION_OWN,
	OPTION_BY,
	OPTION_TIMELINE,
	OPTION_CALLS,
	OPTION_TREE,
	OPTION_NO_INLINE,
	OPTION_FROM,
	OPTION_CREDENTIALS,
	OPTION_CA_FILE,
	OPTION_PARTIAL,
};

enum { TIMELINE_STEPS = 60 };

/* In percent. It leaves a tree at most 200 branches. */
#define TREE_THRESHOLD 0.5

static const struct poptOption fleet_options[] = {
	OP_VALUED("from", 0, OPTION_FROM, "URL", "ask this ClickHouse, which opship sends to"),
	OP_VALUED("credentials", 0, OPTION_CREDENTIALS, "FILE",
		  "which has USER:PASSWORD, or Bearer TOKEN"),
	OP_VALUED("ca-file", 0, OPTION_CA_FILE, "FILE", "trust these authorities, and no others"),
	OP_FLAG("partial", 0, OPTION_PARTIAL, "do without shards that cannot be reached"),
	POPT_TABLEEND,
};

static const struct poptOption option_table[] = {
	OP_FLAG("symbols", 'l', 'l', "a row per symbol"),
	OP_FLAG("details", 'd', 'd', "a row per symbol, with its addresses"),
	OP_FLAG("callgraph", 'c', 'c', "each symbol with its callers and callees"),
	{ "tree", 0, POPT_ARG_STRING | POPT_ARGFLAG_OPTIONAL, NULL, OPTION_TREE,
	  "a call tree: top-down, or with =callers bottom-up", "callees|callers" },
	OP_FLAG("calls", 0, OPTION_CALLS, "traced calls by path, with their counts and latencies"),
	OP_FLAG("no-inline", 0, OPTION_NO_INLINE,
		"no frames for inlined calls in trees and stacks"),
	OP_VALUED(
		"by", 0, OPTION_BY, "LIST",
		"a row per app, comm, unit, container, pod, cgroup, cmdline, pid, tid, cpu, "
		"image, symbol, file, line; with --sample data also mapping, variable, address, "
		"cacheline, latency, access, level, tlb, snoop, abort, target, arc, field, value, "
		"derived"),
	OP_FLAG("timeline", 0, OPTION_TIMELINE, "cores over time, for each row of --by (app)"),
	OP_VALUED("sort", 's', 's', "LIST", "order by sample, image, app-name, symbol, debug, vma"),
	OP_FLAG("reverse-sort", 'r', 'r', "reverse the order"),
	OP_FLAG("accumulated", 'a', 'a', "add running totals"),
	OP_FLAG("debug-info", 'g', 'g', "add each symbol's source file and line"),
	OP_FLAG("global-percent", '%', '%', "nested rows show their share of the whole"),
	OP_FLAG("show-address", 'w', 'w', "add each symbol's address"),
	OP_FLAG("long-filenames", 'f', 'f', "show full paths"),
	OP_FLAG("no-header", 'n', 'n', "leave out the headers"),
	OP_VALUED("format", 0, OPTION_FORMAT, "FORMAT", FORMAT_NAMES),
	OP_FLAG("xml", 'X', 'X', "the same as --format=xml"),
	OP_VALUED("output-file", 'o', 'o', "FILE", "write to this file"),
	OP_GROUP(request_options, "Samples and names:"),
	OP_GROUP(fleet_options, "A fleet, with host: and --by=host:"),
	POPT_TABLEEND,
};

static int take_format(struct arguments *arguments, const char *name, struct op_error *error)
{
	for (size_t i = 0; i < OP_COUNT_OF(formats); i++) {
		if (!strcmp(name, formats[i].name)) {
			arguments->format = &formats[i];
			return formats[i].missing
				       ? op_fail(error, -ENOTSUP, "%s", formats[i].missing)
				       : 0;
		}
	}
	return op_fail(error, -EINVAL, "--format: '%s' is none of " FORMAT_NAMES, name);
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

	xml_command_note(&arguments->xml, option, argument);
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
	case OPTION_FROM:
		arguments->request.fleet.server.url = argument;
		break;
	case OPTION_CREDENTIALS:
		arguments->request.fleet.server.credentials = argument;
		break;
	case OPTION_CA_FILE:
		arguments->request.fleet.server.authorities = argument;
		break;
	case OPTION_PARTIAL:
		arguments->request.fleet.allows_partial = true;
		break;
	case OPTION_BY:
		return group_keys_parse(&report->keys, argument, error);
	case OPTION_TIMELINE:
		arguments->request.profile.query.most_steps = TIMELINE_STEPS;
		break;
	case 's':
		return row_order_parse(&report->order, argument, error);
	case 'r':
		report->order.is_reversed = true;
		break;
	case 'a':
		options->accumulates = true;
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
		options->has_long_filenames = report->has_whole_paths = true;
		break;
	case 'n':
		options->has_no_header = true;
		break;
	case OPTION_FORMAT:
		return take_format(arguments, argument, error);
	case 'X':
		return take_format(arguments, "xml", error);
	case 'o':
		arguments->output_file = argument;
		break;
	default:
		return request_take(&arguments->request, option, argument, error);
	}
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

static void settle_export(struct arguments *arguments)
{
	struct request *request = &arguments->request;
	struct profile_query *query = &request->profile.query;
	struct report_options *report = &request->report;

	arguments->opens_folds =
		report->view != REPORT_SUMMARY || arguments->format->write == format_callgrind;
	if (arguments->wants_callgraph)
		request->needs_stacks = "--callgraph";
	query->with_callers = true;
	query->needs_source = report->has_lines;
	query->merges_libraries &= !query->excludes_dependent;
	query->ignored = ignored_aspects(request) & ~(unsigned)PROFILE_CODE;
	if (arguments->format->write == format_pprof && !report->keys.count)
		query->ignored &= ~(unsigned)(PROFILE_PROCESS | PROFILE_CGROUP);
}

static void settle_request(struct arguments *arguments)
{
	struct request *request = &arguments->request;

	if (request->report.keys.count)
		request->report.view = REPORT_GROUPS;
	if ((request->report.keys.count || request->report.tree || arguments->wants_calls ||
	     arguments->format->write_pair) &&
	    !request->has_chosen_style)
		request->style = NAMES_BRIEF;
	if (arguments->wants_callgraph) {
		request->report.view = REPORT_CALLGRAPH;
		request->needs_stacks = "--callgraph";
		request->report.listed = &request->symbols;
		request->symbols.accepts_callers = true;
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
	if (arguments->format->write_pair)
		request->profile.query.ignored &= ~(unsigned)PROFILE_CODE;
	if (arguments->format->prepare)
		arguments->format->prepare(&request->profile.query);
	request->profile.query.details = group_keys_family(&request->report.keys);
	request->profile.query.merges_libraries &= !request->profile.query.excludes_dependent;
	request->report.compares_columns =
		request->report.view == REPORT_SYMBOLS && arguments->format->write == format_text;
}

/* popt would take the first word of the specification for the value of a bare --tree. */
static void spell_out_tree(char **argv)
{
	for (; *argv && strcmp(*argv, "--") != 0; argv++)
		if (!strcmp(*argv, "--tree"))
			*argv = (char *)"--tree=callees";
}

static void drop_unused_keys(struct arguments *arguments)
{
	const struct op_warner warner = op_terminal_warner(PROGRAM);
	struct report_options *report = &arguments->request.report;
	struct row_order *order = &report->order;

	if (order->count && arguments->format->write == format_xml)
		op_warn(&warner, "--sort is ignored, since XML has an order of its own");
	else if (order->count > row_order_has(order, SORT_SAMPLE) && report->view == REPORT_SUMMARY)
		op_warn(&warner, "--sort is ignored without --symbols or --by");
	else
		return;
	order->count = 0;
}

int arguments_parse(struct arguments *arguments, int argc, char **argv, struct op_error *error)
{
	struct op_command command = { PROGRAM,	    "[OPTION...] [SPECIFICATION...]",
				      option_table, OP_OPERANDS,
				      take_option,  arguments };
	struct request *request = &arguments->request;

	request->style = NAMES_FULL;
	arguments->format = &formats[0];
	spell_out_tree(argv);

	int err = op_options_parse(&command, argc, argv, stdout, &arguments->parsed, error);

	if (err || arguments->parsed.answered)
		return err;
	err = conflicts_check_fleet(arguments, error);
	if (!err)
		err = conflicts_check(arguments, error);
	if (!err && request->profile.query.most_steps && !request->report.keys.count)
		err = group_keys_parse(&request->report.keys, "app", error);
	if (err)
		return err;
	if (arguments->format->export_options)
		settle_export(arguments);
	else
		settle_request(arguments);
	drop_unused_keys(arguments);
	arguments->xml.arguments = (const char *const *)argv + 1;
	arguments->xml.words = arguments->parsed.operands;
	arguments->options.command = &arguments->xml;
	arguments->options.report = request->report;
	return 0;
}
