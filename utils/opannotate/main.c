/* opannotate: shows source and machine code with their samples. */
#include "libop/base/cleanup.h"
#include "libop/base/parse.h"
#include "utils/opannotate/assembly_view.h"
#include "utils/opannotate/source_view.h"
#include "utils/profile/merged.h"
#include "utils/profile/quality.h"
#include "utils/request.h"

#define PROGRAM "opannotate"

enum colouring { COLOUR_AUTO, COLOUR_ALWAYS, COLOUR_NEVER };

struct arguments {
	char **command_line;
	struct request request;
	bool shows_source;
	bool shows_assembly;
	bool has_objdump_options;
	enum colouring colouring;
	struct source_options source;
	struct objdump_options objdump;
	word_list search_dirs;
	word_list base_dirs;
	/* Holds the items of the lists. */
	struct op_pool words;
};

static void arguments_free(struct arguments *arguments)
{
	request_free(&arguments->request);
	op_array_free(&arguments->source.included);
	op_array_free(&arguments->source.excluded);
	op_buffer_free(&arguments->objdump.dialect);
	op_array_free(&arguments->search_dirs);
	op_array_free(&arguments->base_dirs);
	op_pool_free(&arguments->words);
}

enum { OPTION_INCLUDE = REQUEST_OPTION_OWN, OPTION_EXCLUDE, OPTION_OBJDUMP, OPTION_COLOUR };

static const struct poptOption option_table[] = {
	OP_FLAG("source", 's', 's', "show source files"),
	OP_FLAG("assembly", 'a', 'a', "show instructions; with --source, under their lines"),
	OP_VALUED("output-dir", 'o', 'o', "DIR", "write a file for each source here"),
	OP_VALUED("search-dirs", 'd', 'd', "LIST", "look for sources in these directories"),
	OP_VALUED("base-dirs", 'b', 'b', "LIST", "prefixes to take off the paths first"),
	OP_VALUED("include-file", 0, OPTION_INCLUDE, "LIST", "only sources that match a glob"),
	OP_VALUED("exclude-file", 0, OPTION_EXCLUDE, "LIST", "no sources that match a glob"),
	OP_VALUED("objdump-params", 0, OPTION_OBJDUMP, "OPTIONS",
		  "-M intel, -l, --inlines, --show-raw-insn"),
	OP_VALUED("color", 0, OPTION_COLOUR, "WHEN", "colour hot lines: auto, always or never"),
	OP_GROUP(request_options, "Samples and names:"),
	POPT_TABLEEND,
};

static int take_list(struct arguments *arguments, word_list *list, const char *text,
		     struct op_error *error)
{
	OP_AUTO(op_freep) char *copy = strdup(text);
	char *rest = copy;

	for (const char *item; copy && (item = op_next_item(&rest));) {
		const char *word = op_pool_intern(&arguments->words, item);

		if (!word || !op_array_push(list, word))
			return op_fail_memory(error);
	}
	return copy ? 0 : op_fail_memory(error);
}

static int take_colouring(struct arguments *arguments, const char *name, struct op_error *error)
{
	static const char *const names[] = {
		[COLOUR_AUTO] = "auto",
		[COLOUR_ALWAYS] = "always",
		[COLOUR_NEVER] = "never",
	};

	for (enum colouring colouring = 0; colouring < OP_COUNT_OF(names); colouring++) {
		if (!strcmp(name, names[colouring])) {
			arguments->colouring = colouring;
			return 0;
		}
	}
	return op_fail(error, -EINVAL, "--color: '%s' is none of auto, always, never", name);
}

static int take_option(void *context, int option, const char *argument, struct op_error *error)
{
	struct arguments *arguments = context;

	switch (option) {
	case 's':
		arguments->shows_source = true;
		break;
	case 'a':
		arguments->shows_assembly = true;
		break;
	case 'o':
		arguments->source.output_dir = argument;
		break;
	case 'd':
		return take_list(arguments, &arguments->search_dirs, argument, error);
	case 'b':
		return take_list(arguments, &arguments->base_dirs, argument, error);
	case OPTION_INCLUDE:
		return take_list(arguments, &arguments->source.included, argument, error);
	case OPTION_EXCLUDE:
		return take_list(arguments, &arguments->source.excluded, argument, error);
	case OPTION_OBJDUMP:
		arguments->has_objdump_options = true;
		return objdump_options_parse(&arguments->objdump, argument, error);
	case OPTION_COLOUR:
		return take_colouring(arguments, argument, error);
	default:
		return request_take(&arguments->request, option, argument, error);
	}
	return 0;
}

static int check_arguments(const struct arguments *arguments, struct op_error *error)
{
	const struct source_options *source = &arguments->source;

	if (!arguments->shows_source && !arguments->shows_assembly)
		return op_fail(error, -EINVAL, "give --source, --assembly or both");
	if (arguments->shows_assembly && source->output_dir)
		return op_fail(error, -EINVAL, "--output-dir does not go with --assembly");
	if (arguments->shows_assembly && (source->included.count || source->excluded.count))
		return op_fail(error, -EINVAL,
			       "--include-file and --exclude-file do not go with --assembly");
	if (arguments->has_objdump_options && !arguments->shows_assembly)
		return op_fail(error, -EINVAL, "--objdump-params needs --assembly");
	if (arguments->base_dirs.count && !arguments->search_dirs.count)
		return op_fail(error, -EINVAL, "--base-dirs needs --search-dirs");
	return 0;
}

static void settle_arguments(struct arguments *arguments)
{
	struct report_options *report = &arguments->request.report;

	/* A line has the samples of all who ran it. */
	arguments->request.profile.query.merges_libraries = true;
	arguments->request.profile.query.needs_source = true;
	report->view = REPORT_DETAILS;
	report->has_global_percent = true;
	report->separates_versions = report->separates_inexact = true;
	arguments->objdump.shows_source |= arguments->shows_source;
	if (!arguments->shows_assembly) {
		report->has_lines = true;
		arguments->source.threshold = report->threshold;
		report->threshold = 0;
	}
}

static bool wants_colour(const struct arguments *arguments)
{
	const char *refusal = getenv("NO_COLOR");
	const char *terminal = getenv("TERM");

	if (arguments->colouring != COLOUR_AUTO)
		return arguments->colouring == COLOUR_ALWAYS;
	return !arguments->source.output_dir && isatty(STDOUT_FILENO) && !(refusal && *refusal) &&
	       terminal && strcmp(terminal, "dumb") != 0;
}

static int annotate(struct arguments *arguments, struct op_warner warner, struct op_error *error)
{
	struct request *request = &arguments->request;
	OP_AUTO(report_free) struct report report = { 0 };
	OP_AUTO(gaps_free) struct gaps gaps = { .report = &report };
	OP_AUTO(sources_free)
	struct sources sources = { warner, &arguments->search_dirs,
				   .base_dirs = &arguments->base_dirs };
	OP_AUTO(listing_free)
	struct listing listing = {
		.out = stdout,
		.has_colour = wants_colour(arguments),
		.report = &report,
		.namer = request->namer,
		.warner = warner,
		.command_line = arguments->command_line,
	};

	if (report_build(&report, &request->profile, request->namer, &request->report) ||
	    listing_start(&listing))
		return op_fail_memory(error);

	int err =
		arguments->shows_assembly
			? assembly_view_print(&listing, &arguments->objdump, &sources, &gaps, error)
			: source_view_print(&listing, &arguments->source, &sources, &gaps, error);

	if (!err && listing.line.failed)
		err = op_fail_memory(error);
	/* Before the warnings, so that on a terminal they are not scrolled away. */
	if (!err && fflush(stdout))
		err = op_fail_system(error, op_errno(), "cannot write the listing");
	sources_explain(&sources);
	gaps_explain(&gaps, &listing);
	if (!err)
		merged_explain(&request->profile, request->namer, warner);
	return err;
}

static int run(struct arguments *arguments, const char *const *words, struct op_error *error)
{
	const struct op_warner warner = op_terminal_warner(PROGRAM);
	int err = check_arguments(arguments, error);

	settle_arguments(arguments);
	if (!err)
		err = request_load(&arguments->request, words, warner, error);
	if (!err)
		err = annotate(arguments, warner, error);
	profile_warn_about_quality(&arguments->request.profile, warner);
	return err;
}

int main(int argc, char **argv)
{
	OP_AUTO(arguments_free)
	struct arguments arguments = { argv, .request.style = NAMES_FULL };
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
