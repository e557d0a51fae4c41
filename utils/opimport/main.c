/* opimport: makes a session of a recording of perf's, or converts a file of OProfile's. */
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "daemon/opd_parser.h"
#include "libop/base/cleanup.h"
#include "libop/base/parse.h"
#include "libop/base/text.h"
#include "libop/control/options.h"
#include "libop/control/service.h"
#include "libop/control/settings.h"
#include "utils/opimport/convert.h"
#include "utils/opimport/dump.h"
#include "utils/opimport/import.h"

#define PROGRAM "opimport"
#define PROGRESS_INTERVAL (2 * OP_SECOND)

enum { OPTION_DUMP = OP_OPTION_OWN, OPTION_ROOT, OPTION_CALLS, OPTION_EVERY, OPTION_SAMPLE };

struct job {
	const char *session_dir;
	bool appends;
	bool dumps;
	struct import_options options;
	/* For messages. */
	const char *name;
	struct op_data *data;
	bool has_dropped_session;
	uint64_t progress_shown_at;
};

static int take_extras(struct job *job, const char *list, struct op_error *error)
{
	struct op_settings settings = { 0 };
	int err = op_settings_set(&settings, "sample", list, error);

	if (err)
		op_error_prefix(error, "--sample");
	/* Those are its stacks. */
	job->options.unwanted_extras = ~(settings.extras | OP_EXTRA_BRANCH_CALLS);
	return err;
}

static int take_option(void *context, int option, const char *argument, struct op_error *error)
{
	struct job *job = context;
	struct stat status;

	if (option == 'f' || option == 'V' || option == 'o')
		return op_fail(error, -EINVAL, "--force and --verbose go with --abi and --output");
	if (option == OPTION_SAMPLE)
		return take_extras(job, argument, error);
	if (option == 'd')
		job->session_dir = argument;
	if (option == 'e')
		job->options.event = argument;
	if (option == OPTION_ROOT && (stat(argument, &status) || !S_ISDIR(status.st_mode)))
		return op_fail(error, -ENOTDIR, "--root: '%s' is no directory", argument);
	if (option == OPTION_ROOT)
		job->options.root = argument;
	if (option == OPTION_EVERY &&
	    (!op_parse_number(argument, UINT32_MAX, &job->options.trace_period) ||
	     !job->options.trace_period))
		return op_fail(error, -EINVAL, "--sample-every: '%s' is not a number from 1 to %u",
			       argument, UINT32_MAX);
	job->appends |= option == 'a';
	job->options.wants_calls |= option == OPTION_CALLS || option == OPTION_EVERY;
	job->dumps |= option == OPTION_DUMP;
	job->options.separate |= option == 't'	 ? OP_SEPARATE_THREAD
				 : option == 'c' ? OP_SEPARATE_CPU
						 : 0;
	return 0;
}

static void warn_of_input(void *context, const char *message)
{
	op_text_say(stderr, PROGRAM, "warning: %s: %s", ((const struct job *)context)->name,
		    message);
}

static void show_progress(void *context, uint64_t branches)
{
	struct job *job = context;
	struct op_data_progress progress = op_data_progress(job->data);

	if (op_now() < job->progress_shown_at + PROGRESS_INTERVAL)
		return;
	job->progress_shown_at = op_now();
	if (branches)
		op_text_say(stderr, PROGRAM, "%" PRIu64 " branches decoded", branches);
	else if (progress.bytes_in_all)
		op_text_say(stderr, PROGRAM, "%" PRIu64 " of %" PRIu64 " MB",
			    progress.bytes_read >> 20, progress.bytes_in_all >> 20);
	else
		op_text_say(stderr, PROGRAM, "%" PRIu64 " MB", progress.bytes_read >> 20);
}

/* Only an import that has really started pushes the session before it aside. */
static int make_way(void *context, struct op_error *error)
{
	struct job *job = context;
	int dropped = job->appends ? 0 : odb_store_retire(job->options.store, error);

	job->has_dropped_session = dropped > 0;
	return dropped < 0 ? dropped : 0;
}

/* Every file that the recording maps is held until it has samples. */
static void allow_many_descriptors(void)
{
	struct rlimit limit;

	if (!getrlimit(RLIMIT_NOFILE, &limit)) {
		limit.rlim_cur = limit.rlim_max;
		setrlimit(RLIMIT_NOFILE, &limit);
	}
}

OP_DEFINE_CLEANUP(struct odb_store, odb_store_close)
OP_DEFINE_CLEANUP(struct op_data, op_data_close)

static int import(struct job *job, int fd, struct op_error *error)
{
	struct opd_log log = { .program = PROGRAM, .terminal = stderr };
	OP_AUTO(odb_store_closep) struct odb_store *store = NULL;
	struct odb_stats stats;
	struct stat status;

	if (op_is_service_store(job->session_dir))
		return op_fail(error, -EINVAL,
			       "%s holds the service's history; choose another --session-dir",
			       job->session_dir);

	int err = odb_store_open(job->session_dir, opd_log_warner(&log), &store, error);

	if (err)
		return err;
	allow_many_descriptors();
	job->options.store = store;
	job->options.log = &log;
	job->options.written_at = !fstat(fd, &status) && S_ISREG(status.st_mode)
					  ? op_from_timespec(status.st_mtim)
					  : op_clock(CLOCK_REALTIME);
	job->progress_shown_at = op_now();
	err = import_records(job->data, &job->options, &stats, error);
	if (err) {
		op_error_prefix(error, "%s", job->name);
		return err;
	}
	if (job->has_dropped_session)
		odb_store_prune(store);
	op_text_say(stderr, PROGRAM, "%" PRIu64 " %s in %s", stats.of[ODB_STORED],
		    job->options.wants_calls ? "calls" : "samples", job->session_dir);
	return 0;
}

static void take_interrupt(int signal)
{
	(void)signal;
}

/* The first Ctrl-C is meant for the perf that writes to us, whose last records are still to come.
 */
static void outlast_writer(int fd)
{
	struct sigaction once = { .sa_handler = take_interrupt,
				  .sa_flags = (int)(SA_RESETHAND | SA_RESTART) };
	struct stat status;

	if (!fstat(fd, &status) && S_ISFIFO(status.st_mode))
		sigaction(SIGINT, &once, NULL);
}

static int run(struct job *job, const char **operands, struct op_error *error)
{
	const char *path = operands[0] ? operands[0] : "perf.data";
	bool is_input = !strcmp(path, "-");

	if (operands[0] && operands[1])
		return op_fail(error, -EINVAL, "one recording at a time; --append adds another");
	if (job->options.wants_calls &&
	    (job->dumps || job->options.event || (job->options.separate & OP_SEPARATE_CPU)))
		return op_fail(error, -EINVAL,
			       "--calls does not go with --dump, --event or --separate-cpu");
	job->name = is_input ? "standard input" : path;

	OP_AUTO(op_closep) int fd = is_input ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC);
	OP_AUTO(op_data_closep) struct op_data *data = NULL;

	if (fd < 0)
		return op_fail_system(error, op_errno(), "cannot open %s", job->name);
	outlast_writer(fd);

	int err = op_data_open(fd,
			       (struct op_data_options){ job->dumps || job->options.wants_calls,
							 { warn_of_input, job } },
			       &data, error);

	job->data = data;
	if (!err && !job->dumps)
		return import(job, fd, error);
	if (!err)
		err = dump_records(data, stdout, error);
	if (err)
		op_error_prefix(error, "%s", job->name);
	return err;
}

int main(int argc, char **argv)
{
	const struct poptOption table[] = {
		OP_VALUED("session-dir", 'd', 'd', "DIR",
			  "where the samples go (./" OP_LOCAL_SESSION_DIR ")"),
		OP_FLAG("append", 'a', 'a', "add to the current session"),
		OP_VALUED("event", 'e', 'e', "NAME", "take only this event"),
		OP_VALUED("sample", 0, OPTION_SAMPLE, "LIST",
			  "of addr, weight, data-src, transaction, regs, raw and branches only "
			  "these, or none"),
		OP_VALUED("root", 0, OPTION_ROOT, "DIR",
			  "look for the recording's files below this"),
		OP_FLAG("separate-thread", 't', 't', "keep threads apart"),
		OP_FLAG("separate-cpu", 'c', 'c', "keep CPUs apart"),
		OP_FLAG("calls", 0, OPTION_CALLS,
			"take the calls in its Intel PT or BTS trace, in place of samples"),
		OP_VALUED("sample-every", 0, OPTION_EVERY, "COUNT",
			  "as --calls, and sample their stacks every so many instructions or "
			  "branches"),
		OP_FLAG("dump", 0, OPTION_DUMP, "print the records as lines of JSON instead"),
		OP_GROUP(convert_options, "For a sample file of OProfile's, with --output:"),
		POPT_TABLEEND,
	};
	struct job job = { .session_dir = "./" OP_LOCAL_SESSION_DIR,
			   .options = { .separate = OP_SEPARATE_LIB | OP_SEPARATE_KERNEL,
					.root = "",
					.on_start = make_way,
					.on_progress = show_progress,
					.context = &job } };
	struct op_command command = { PROGRAM,	   "[OPTION...] [FILE | -]",
				      table,	   OP_OPERANDS,
				      take_option, &job };
	OP_AUTO(op_options_free) struct op_options options = { 0 };
	struct op_error error;

	opd_parser_serve_if_asked(argv);
	if (convert_is_asked(argv))
		return convert_main(PROGRAM, argc, argv);

	int result = op_options_parse(&command, argc, argv, stdout, &options, &error);

	if (!result && !options.answered)
		result = run(&job, options.operands, &error);
	return op_exit_status(PROGRAM, result, &error);
}
