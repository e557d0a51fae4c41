/* opgprof: writes the samples of one binary for gprof. */
#include "libop/base/cleanup.h"
#include "libop/base/text.h"
#include "utils/opgprof/tally.h"
#include "utils/profile/folds.h"
#include "utils/profile/quality.h"
#include "utils/request.h"

#define PROGRAM "opgprof"

struct arguments {
	struct request request;
	const char *output_file;
};

static void arguments_free(struct arguments *arguments)
{
	request_free(&arguments->request);
}

static const struct poptOption option_table[] = {
	OP_VALUED("output-filename", 'o', 'o', "FILE", "write to this file, not to gmon.out"),
	OP_GROUP(request_options, "Samples and names:"),
	POPT_TABLEEND,
};

static int take_option(void *context, int option, const char *argument, struct op_error *error)
{
	struct arguments *arguments = context;

	if (option != 'o')
		return request_take(&arguments->request, option, argument, error);
	arguments->output_file = argument;
	return 0;
}

static int write_file(const struct gmon *gmon, const char *path, struct op_error *error)
{
	OP_AUTO(op_fclosep) FILE *out = fopen(path, "we");

	if (out && gmon_write(gmon, out))
		return op_fail_memory(error);
	if (!out || fflush(out) || ferror(out))
		return op_fail_system(error, op_errno(), "cannot write %s", path);
	return 0;
}

static int convert(struct arguments *arguments, struct op_warner warner, struct op_error *error)
{
	struct request *request = &arguments->request;
	OP_AUTO(subject_free)
	struct subject subject = { &request->profile, .namer = request->namer };
	OP_AUTO(gmon_free) struct gmon gmon = { 0 };

	/* Of a folded stack, the function matters more than the callers. */
	if (folds_open_all(&request->profile))
		return op_fail_memory(error);

	int err = subject_choose(&subject, error);

	if (!err)
		err = tally_subject(&gmon, &subject, request->report.threshold, warner, error);
	if (!err)
		err = write_file(&gmon, arguments->output_file, error);
	if (!err)
		op_text_say(stderr, PROGRAM, "wrote %s, of %s, for the binary %s",
			    arguments->output_file,
			    request->profile.sum.counters.items[subject.counter].event.name,
			    op_buffer_text(&subject.path));
	return err;
}

static int run(struct arguments *arguments, const char *const *words, struct op_error *error)
{
	const struct op_warner warner = op_terminal_warner(PROGRAM);
	struct profile_query *query = &arguments->request.profile.query;

	query->with_callers = query->without_inlined = query->merges_unit_masks = true;
	query->ignored = PROFILE_ASPECTS & ~(unsigned)PROFILE_CODE;

	int err = request_load(&arguments->request, words, warner, error);

	if (!err)
		err = convert(arguments, warner, error);
	profile_warn_about_quality(&arguments->request.profile, warner);
	return err;
}

int main(int argc, char **argv)
{
	OP_AUTO(arguments_free)
	struct arguments arguments = { .request.style = NAMES_FULL, .output_file = "gmon.out" };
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
