#include "utils/opreport/conflicts.h"

#include "libop/base/cleanup.h"

static int check_stack_views(const struct arguments *arguments, struct op_error *error)
{
	const struct report_options *report = &arguments->request.report;
	bool is_timeline = arguments->request.profile.query.most_steps;

	if (arguments->wants_callgraph &&
	    (report->view == REPORT_DETAILS || report->keys.count || report->tree || is_timeline))
		return op_fail(
			error, -EINVAL,
			"--callgraph does not go with --details, --by, --tree or --timeline");
	if (arguments->wants_callgraph && arguments->format->needs_callers)
		return op_fail(error, -EINVAL,
			       "--callgraph goes with text or json, or with csv, callgrind or xml");
	if (!report->tree)
		return 0;
	if (!arguments->format->write_tree)
		return op_fail(error, -EINVAL, "--tree goes with text or json, or with csv");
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
		return op_fail(error, -EINVAL, "--calls goes with text or json, or with csv");
	if (report->view != REPORT_SUMMARY || report->keys.count || report->tree ||
	    request->profile.query.most_steps || symbol_filter_is_set(&request->symbols))
		return op_fail(
			error, -EINVAL,
			"--calls does not go with -l, -d, -c, -i, -e, --by, --tree or --timeline");
	return 0;
}

static int check_order(const struct arguments *arguments, struct op_error *error)
{
	const struct report_options *report = &arguments->request.report;
	bool is_summary = report->view == REPORT_SUMMARY;

	if ((report->order.count || report->order.is_reversed || arguments->options.accumulates) &&
	    (report->tree || arguments->wants_calls || arguments->format->needs_callers ||
	     arguments->request.profile.query.most_steps))
		return op_fail(error, -EINVAL,
			       "--sort, --reverse-sort and --accumulated do not go with --tree, "
			       "--calls, --timeline or --format=folded");
	if (arguments->format->write == format_xml)
		return 0;
	if (arguments->options.accumulates && is_summary && !report->keys.count)
		return op_fail(error, -EINVAL, "--accumulated needs --symbols or --by");
	return is_summary ? row_order_check(&report->order, &report->keys, error) : 0;
}

static int check_xml(const struct arguments *arguments, struct op_error *error)
{
	const struct report_options *report = &arguments->request.report;

	if (arguments->format->write == format_xml &&
	    (arguments->options.accumulates || report->has_global_percent || report->keys.count))
		return op_fail(error, -EINVAL,
			       "--xml does not go with --accumulated, --global-percent or --by");
	return 0;
}

static int check_keys_say_who(const struct arguments *arguments, struct op_error *error)
{
	const struct group_keys *keys = &arguments->request.report.keys;

	for (size_t i = 0; i < keys->count; i++)
		if (keys->items[i]->aspect == PROFILE_CODE || keys->items[i]->trait)
			return op_fail(
				error, -EINVAL,
				"--format=%s goes with keys that say who ran, not with --by=%s",
				arguments->format->name, keys->items[i]->name);
	return 0;
}

static int check_flame(const struct arguments *arguments, struct op_error *error)
{
	if (arguments->request.report.threshold > 0 && arguments->format->prepare)
		return op_fail(error, -EINVAL,
			       "--threshold does not go with --format=html, which keeps all");
	return check_keys_say_who(arguments, error);
}

static int check_export(const struct arguments *arguments, struct op_error *error)
{
	const struct report_options *report = &arguments->request.report;
	const struct format_options *options = &arguments->options;
	const struct {
		const char *name;
		char letter;
		bool is_given;
	} uses[] = {
		{ "callgraph", 'c', arguments->wants_callgraph },
		{ "details", 'd', report->view == REPORT_DETAILS },
		{ "symbols", 'l', report->view == REPORT_SYMBOLS },
		{ "by", 'b', report->keys.count },
		{ "debug-info", 'g', report->has_lines },
		{ "show-address", 'w', options->shows_addresses },
		{ "threshold", 't', report->threshold > 0 },
		{ "sort", 's', report->order.count },
		{ "reverse-sort", 'r', report->order.is_reversed },
		{ "accumulated", 'a', options->accumulates },
		{ "global-percent", '%', report->has_global_percent },
		{ "no-header", 'n', options->has_no_header },
		{ "tree", '-', report->tree },
		{ "calls", '-', arguments->wants_calls },
		{ "timeline", '-', arguments->request.profile.query.most_steps },
	};

	for (size_t i = 0; i < OP_COUNT_OF(uses); i++)
		if (uses[i].is_given && !strchr(arguments->format->export_options, uses[i].letter))
			return op_fail(error, -EINVAL, "--%s does not go with --format=%s",
				       uses[i].name, arguments->format->name);
	return check_keys_say_who(arguments, error);
}

/* With --exclude-dependent, "all" leaves out lib. */
static bool merges_all(const struct request *request)
{
	return request->report.merges_cpus && request->report.merges_processes &&
	       request->profile.query.merges_unit_masks;
}

static int check_report(const struct arguments *arguments, struct op_error *error)
{
	const struct request *request = &arguments->request;
	const struct report_options *report = &request->report;
	bool is_summary = report->view == REPORT_SUMMARY;
	int err = arguments->wants_calls ? check_calls(arguments, error) : 0;

	if (!err)
		err = check_stack_views(arguments, error);
	if (!err)
		err = check_xml(arguments, error);
	if (!err && arguments->format->write_pair)
		err = check_flame(arguments, error);
	if (!err)
		err = check_order(arguments, error);
	if (err)
		return err;
	if (request->profile.query.most_steps &&
	    (!is_summary || !arguments->format->write_timeline))
		return op_fail(error, -EINVAL,
			       "--timeline goes with --by, and with text or json or csv");
	if (report->keys.count && !is_summary)
		return op_fail(error, -EINVAL, "--by does not go with --symbols or --details");
	if (report->keys.count && arguments->format->needs_callers &&
	    !arguments->format->write_pair)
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
	return 0;
}

int conflicts_check(const struct arguments *arguments, struct op_error *error)
{
	const struct request *request = &arguments->request;
	int err =
		(arguments->format->export_options ? check_export : check_report)(arguments, error);

	if (!err && request->profile.query.excludes_dependent &&
	    request->profile.query.merges_libraries && !merges_all(request))
		return op_fail(error, -EINVAL, "--exclude-dependent does not go with --merge=lib");
	return err;
}

int conflicts_check_comparison(const struct arguments *arguments, struct op_error *error)
{
	const struct report_options *report = &arguments->request.report;

	if (arguments->format->export_options)
		return op_fail(error, -EINVAL,
			       "--format=%s holds one profile; export each side on its own",
			       arguments->format->name);
	if (arguments->request.needs_stacks)
		return op_fail(error, -EINVAL,
			       "a comparison does not go with %s; through: chooses stacks for one",
			       arguments->request.needs_stacks);
	if (arguments->format->write_pair)
		return 0;
	if (report->view != REPORT_SYMBOLS && report->view != REPORT_GROUPS)
		return op_fail(error, -EINVAL, "a comparison needs --symbols or --by%s",
			       report->view == REPORT_DETAILS ? ", and does not go with --details"
							      : "");
	if (!arguments->format->write_diff || arguments->request.profile.query.most_steps)
		return op_fail(error, -EINVAL,
			       "a comparison is text, json, csv, svg or html, without --timeline");
	if (arguments->options.accumulates && !report->compares_columns)
		return op_fail(error, -EINVAL,
			       "in a comparison, --accumulated goes with --symbols and text");
	return 0;
}

int conflicts_check_fleet(const struct arguments *arguments, struct op_error *error)
{
	const struct request *request = &arguments->request;
	const struct report_options *report = &request->report;
	const struct fleet *fleet = &request->fleet;

	if (!fleet->server.url)
		return fleet->server.credentials || fleet->server.authorities ||
				       fleet->allows_partial
			       ? op_fail(error, -EINVAL,
					 "--credentials, --ca-file and --partial go with --from")
			       : 0;
	if (request->session_dir)
		return op_fail(error, -EINVAL, "--from does not go with --session-dir");
	if (arguments->options.shows_addresses || report->has_lines || arguments->wants_calls ||
	    row_order_has(&report->order, SORT_ADDRESS) ||
	    row_order_has(&report->order, SORT_SOURCE))
		return op_fail(error, -EINVAL,
			       "addresses, source lines and the latencies of calls are not sent to "
			       "a fleet; use -d, -w, -g, --sort=vma,debug and --calls on the host");
	return 0;
}
