/* opreport: says where the samples of a session fell. */
#include <malloc.h>

#include "libop/base/cleanup.h"
#include "utils/opreport/conflicts.h"
#include "utils/profile/calls.h"
#include "utils/profile/folds.h"
#include "utils/profile/merged.h"
#include "utils/profile/quality.h"
#include "utils/profile/shortfall.h"

enum { REUSED_BYTES = 8 << 20 };

static int print(const struct arguments *arguments, const struct diff_input *pair,
		 const struct diff *diff)
{
	const struct request *request = &arguments->request;
	const struct format *format = arguments->format;

	if (pair && format->write_pair)
		return format->write_pair(stdout, pair, &arguments->options);
	if (pair)
		return format->write_diff(stdout, diff, &arguments->options);
	if (arguments->wants_calls)
		return format->write_calls(stdout, &request->profile, request->namer,
					   &arguments->options);
	if (request->report.tree)
		return format->write_tree(stdout, &request->profile, request->namer,
					  &arguments->options);
	if (request->profile.query.most_steps && format->write_timeline)
		return format->write_timeline(stdout, &request->profile, request->namer,
					      &arguments->options);
	return format->write(stdout, &request->profile, request->namer, &arguments->options);
}

static int write_report(const struct arguments *arguments, struct op_error *error)
{
	const struct diff_input inputs[DIFF_SIDES] = {
		{ &arguments->old.profile, arguments->old.namer },
		{ &arguments->request.profile, arguments->request.namer },
	};
	OP_AUTO(diff_free) struct diff diff = { 0 };
	const char *path = arguments->output_file;
	int err = arguments->old.namer && !arguments->format->write_pair
			  ? diff_build(&diff, inputs, &arguments->options.report, error)
			  : 0;

	if (err)
		return err;
	if (path && !freopen(path, "we", stdout))
		return op_fail_system(error, op_errno(), "cannot write %s", path);
	if (arguments->format->write == format_pprof && isatty(fileno(stdout)))
		return op_fail(error, -EINVAL,
			       "--format=pprof is binary, and would garble a terminal; "
			       "use -o FILE, or a pipe");
	err = print(arguments, arguments->old.namer ? inputs : NULL, &diff);
	if (err == -EMSGSIZE)
		return op_fail(error, err,
			       "pprof holds at most 2 GiB; choose fewer samples, or fewer labels "
			       "with --by");
	if (err)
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
	int err = conflicts_check_comparison(arguments, error);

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
	int err = spec_split(words, &pair, error);

	if (!err && pair.sides[DIFF_OLD].count)
		err = load_both(arguments, &pair, error);
	else if (!err)
		err = load(request, words,
			   is_timeline || request->report.tree ||
				   (arguments->format->needs_callers &&
				    !arguments->format->export_options),
			   error);
	if (!err && arguments->opens_folds && folds_open_all(&request->profile))
		err = op_fail_memory(error);
	if (!err && arguments->wants_calls)
		err = request_asks_through(request)
			      ? op_fail(error, -EINVAL,
					"--calls does not go with through or not-through")
			      : call_paths_check(&request->profile, op_terminal_warner(PROGRAM),
						 error);
	/* OProfile's sessions give the summary that they always gave. */
	arguments->options.report.keeps_small_images = profile_is_of_oprofile(&request->profile) &&
						       arguments->format->write == format_text;
	/* Scripts know comparisons of our own sessions with one column. */
	arguments->options.report.compares_columns &= request->profile.oprofile_files.count ||
						      arguments->old.profile.oprofile_files.count;
	if (!err)
		err = write_report(arguments, error);
	explain(&arguments->old, !err);
	explain(request, !err);
	if (!err)
		profile_warn_about_overlap(&arguments->old.profile, &request->profile,
					   op_terminal_warner(PROGRAM));
	return err;
}

int main(int argc, char **argv)
{
	OP_AUTO(arguments_free) struct arguments arguments = { 0 };
	struct op_error error;

	/* Tables come and go as they grow, and fresh pages are dear. */
	mallopt(M_MMAP_THRESHOLD, REUSED_BYTES);
	mallopt(M_TRIM_THRESHOLD, 4 * REUSED_BYTES);

	int err = arguments_parse(&arguments, argc, argv, &error);

	if (!err && !arguments.parsed.answered)
		err = run(&arguments, arguments.parsed.operands, &error);
	return op_exit_status(PROGRAM, err, &error);
}
