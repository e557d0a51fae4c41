/* oparchive: copies samples together with all that reports on them need. */
#include "libop/base/cleanup.h"
#include "libop/base/text.h"
#include "utils/oparchive/binaries.h"
#include "utils/oparchive/samples.h"
#include "utils/profile/quality.h"
#include "utils/request.h"

#define PROGRAM "oparchive"

enum { MOST_SHARED_OPTIONS = 32 };

struct job {
	struct request request;
	const char *output_dir;
	bool lists_files;
	/* A copy of request_options, in which those that we refuse are hidden. */
	struct poptOption shared_options[MOST_SHARED_OPTIONS];
	struct op_warner warner;
	struct archive archive;
	struct sample_copier samples;
};

static void job_free(struct job *job)
{
	request_free(&job->request);
	sample_copier_free(&job->samples);
	archive_free(&job->archive);
}

/* An archive has whole stacks, under the names that any report may give them. */
static bool is_for_reports(const struct poptOption *option)
{
	static const char *const names[] = { "include-symbols", "exclude-symbols", "through",
					     "not-through",	"merge",	   "threshold",
					     "demangle" };

	for (size_t i = 0; i < OP_COUNT_OF(names); i++)
		if (!strcmp(option->longName, names[i]))
			return true;
	return false;
}

static void share_options(struct job *job)
{
	for (size_t i = 0; request_options[i].longName && i + 1 < MOST_SHARED_OPTIONS; i++) {
		job->shared_options[i] = request_options[i];
		if (is_for_reports(&request_options[i]))
			job->shared_options[i].argInfo |= POPT_ARGFLAG_DOC_HIDDEN;
	}
}

static int take_option(void *context, int option, const char *argument, struct op_error *error)
{
	struct job *job = context;

	if (option == 'o') {
		job->output_dir = argument;
		return 0;
	}
	if (option == 'l') {
		job->lists_files = true;
		return 0;
	}
	for (const struct poptOption *shared = request_options; shared->longName; shared++)
		if (shared->val == option && is_for_reports(shared))
			return op_fail(
				error, -EINVAL,
				"--%s does not choose what is archived; give it to the report "
				"on the archive",
				shared->longName);
	return request_take(&job->request, option, argument, error);
}

static int check_words(const char *const *words, struct op_error *error)
{
	OP_AUTO(spec_pair_free) struct spec_pair pair = { 0 };
	OP_AUTO(spec_free) struct spec spec = { 0 };
	int err = spec_split(words, &pair, error);

	if (!err && pair.sides[0].count)
		return op_fail(error, -EINVAL,
			       "a comparison cannot be archived; archive each side");
	if (!err)
		err = spec_parse(words, &spec, error);
	if (!err && (spec_has(&spec, SPEC_THROUGH) || spec_has(&spec, SPEC_NOT_THROUGH) ||
		     spec_has(&spec, SPEC_FIELD)))
		return op_fail(error, -EINVAL,
			       "through:, not-through: and field: do not choose what is archived; "
			       "give them to the report on the archive");
	return err;
}

static int take_slice(void *context, const struct profile_slice *slice)
{
	return sample_copier_add(&((struct job *)context)->samples, slice);
}

static void take_file(void *context, const struct op_companion *file)
{
	struct job *job = context;

	binaries_add_companion(&job->archive, file, job->warner);
}

static int spare_source(const struct job *job, struct op_error *error)
{
	static const char *const parts[] = { ODB_SAMPLES_DIR, ODB_IMAGES_DIR };
	int err = 0;

	for (size_t i = 0; !err && i < OP_COUNT_OF(parts); i++) {
		OP_AUTO(op_buffer_free) struct op_buffer path = { 0 };

		op_buffer_printf(&path, "%s/%s", job->request.loaded_dir, parts[i]);
		err = archive_keep_out_of(&job->archive, op_buffer_text(&path), error);
	}
	return err;
}

static int gather(struct job *job, const char *const *words, struct op_error *error)
{
	struct request *request = &job->request;
	struct profile *profile = &request->profile;

	job->samples = (struct sample_copier){ &job->archive, .profile = profile };
	profile->query.tap = (struct profile_tap){ take_slice, take_file, job };
	profile->query.with_callers = profile->query.needs_source = true;
	/* With any family, the details of all are loaded. */
	profile->query.details = ODB_ACCESSES;
	profile->query.ignored = PROFILE_PROCESS | PROFILE_CGROUP | PROFILE_CMDLINE;

	int err = request_load(request, words, job->warner, error);

	/* The archive then has the better message. */
	if (job->archive.failure)
		return 0;
	if (!err)
		err = spare_source(job, error);
	if (!err)
		err = sample_copier_add_oprofile(&job->samples, job->warner, error);
	if (err)
		return err;
	if (binaries_add(&job->archive, profile, job->warner) ||
	    (!job->archive.failure && binaries_find_companions(profile, request->namer)))
		return op_fail_memory(error);
	return 0;
}

static int print_list(const struct archive *archive, struct op_error *error)
{
	OP_AUTO(op_buffer_free) struct op_buffer text = { 0 };

	OP_FOR_EACH (path, &archive->listed) {
		op_text_add(&text, *path, OP_TEXT_TERMINAL);
		op_buffer_add(&text, "\n", 1);
	}
	fputs(op_buffer_text(&text), stdout);
	return text.failed ? op_fail_memory(error) : 0;
}

static void tell_how_to_read(const struct job *job)
{
	OP_AUTO(op_buffer_free) struct op_buffer sessions = { 0 };

	sample_copier_name_sessions(&job->samples, &sessions);
	op_text_say(stderr, PROGRAM, "done; read it with opreport archive:%s%s", job->output_dir,
		    op_buffer_text(&sessions));
}

static int run(struct job *job, const char *const *words, struct op_error *error)
{
	if (!job->lists_files && !(job->output_dir && *job->output_dir))
		return op_fail(error, -EINVAL, "give --output-directory or --list-files");

	int err = check_words(words, error);

	if (!err && !job->lists_files)
		err = archive_open(&job->archive, job->output_dir, error);
	if (!err)
		err = gather(job, words, error);
	if (!err)
		err = archive_commit(&job->archive, error);
	if (err)
		return err;
	profile_warn_about_quality(&job->request.profile, job->warner);
	if (job->lists_files)
		return print_list(&job->archive, error);
	tell_how_to_read(job);
	return 0;
}

int main(int argc, char **argv)
{
	OP_AUTO(job_free)
	struct job job = { .warner = op_terminal_warner(PROGRAM), .archive = ARCHIVE_CLOSED };
	const struct poptOption option_table[] = {
		OP_VALUED("output-directory", 'o', 'o', "DIR", "make the archive here"),
		OP_FLAG("list-files", 'l', 'l', "only list the files that it would be made from"),
		OP_GROUP(job.shared_options, "Samples and names:"),
		POPT_TABLEEND,
	};
	struct op_command command = { PROGRAM,	    "[OPTION...] [SPECIFICATION...]",
				      option_table, OP_OPERANDS,
				      take_option,  &job };
	OP_AUTO(op_options_free) struct op_options options = { 0 };
	struct op_error error;

	share_options(&job);

	int err = op_options_parse(&command, argc, argv, stdout, &options, &error);

	if (!err && !options.answered)
		err = run(&job, options.operands, &error);
	return op_exit_status(PROGRAM, err, &error);
}
