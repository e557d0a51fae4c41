/* oprofiled: samples the whole system into a session directory until it is told to stop. */
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/param.h>
#include <sys/signalfd.h>
#include <sys/stat.h>

#include "daemon/opd_daemon.h"
#include "daemon/opd_deputy.h"
#include "daemon/opd_parser.h"
#include "daemon/opd_repair.h"
#include "daemon/service/opd_old_flags.h"
#include "daemon/service/opd_watchdog.h"
#include "libop/base/cleanup.h"
#include "libop/base/clock.h"
#include "libop/control/options.h"
#include "libop/control/retired.h"
#include "libop/control/service.h"
#include "libop/control/socket.h"

#define PROGRAM "oprofiled"

/* A client sends its request at once. One that does not must not hold up the samples. */
#define CLIENT_PATIENCE OP_SECOND

enum { OPTION_SESSION_DIR = OP_OPTION_OWN, OPTION_CONFIG, OPTION_FOREGROUND, OPTION_PAUSED };

struct arguments {
	struct opd_config config;
	bool in_foreground;
	bool is_paused;
};

static int take_option(void *context, int option, const char *argument, struct op_error *error)
{
	struct arguments *arguments = context;

	if (option == OPTION_SESSION_DIR)
		arguments->config.session_dir = argument;
	if (option == OPTION_CONFIG)
		arguments->config.file = argument;
	arguments->in_foreground |= option == OPTION_FOREGROUND;
	arguments->is_paused |= option == OPTION_PAUSED;
	op_settings_take(option, argument, &arguments->config.flags);
	opd_old_flags_take(option, argument, &arguments->config.flags);
	return MIN(op_retired_take(option, argument, op_terminal_warner(PROGRAM), error), 0);
}

/* Go on in a child. The parent stays until the child has started or failed, so that the caller
 * gets its message and its status. Returns the descriptor for announce_start(), or -errno. */
static int detach(struct op_error *error)
{
	int ends[2];
	char started;

	/* Whatever we inherited, such as a script's pipe, must not stay open for ever. */
	closefrom(STDERR_FILENO + 1);

	pid_t child = pipe2(ends, O_CLOEXEC) < 0 ? -1 : fork();

	if (child < 0)
		return op_fail_system(error, op_errno(), "cannot start in the background");
	close(ends[child ? 1 : 0]);
	if (child)
		_exit(TEMP_FAILURE_RETRY(read(ends[0], &started, 1)) == 1 ? 0 : EXIT_FAILURE);
	setsid();
	return ends[1];
}

static int announce_start(int parent_fd, struct opd_log *log, struct op_error *error)
{
	OP_AUTO(op_closep) int null_fd = open("/dev/null", O_RDWR | O_CLOEXEC);

	if (null_fd < 0 || chdir("/") < 0)
		return op_fail_system(error, op_errno(), "cannot leave the terminal");
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
		dup2(null_fd, fd);
	log->terminal = NULL;
	if (write(parent_fd, "", 1) < 0)
		opd_log_note(log, "whoever started the daemon has gone");
	close(parent_fd);
	return 0;
}

static int accept_client(struct opd_log *log, int listen_fd)
{
	uid_t uid = 0;
	int fd = op_control_accept(listen_fd, &uid);

	if (fd == -EPERM)
		opd_log_warn(log, "refused a control connection from uid %u", uid);
	/* The connection stays pending, and would have us spin. */
	if (fd == -EMFILE || fd == -ENFILE)
		poll(NULL, 0, 20);
	return fd;
}

/* Closes @connection, unless that is negative. */
static void serve_client(struct opd_daemon *daemon, struct opd_deputy *deputy, int connection)
{
	OP_AUTO(op_buffer_free) struct op_buffer request = { 0 };
	OP_AUTO(op_buffer_free) struct op_buffer reply = { 0 };
	OP_AUTO(op_closep) int fd = connection;

	if (fd < 0 || op_control_receive(fd, CLIENT_PATIENCE, &request))
		return;
	opd_daemon_prepare(daemon, op_words_of(&request));
	opd_daemon_answer(daemon, op_words_of(&request), &reply);
	opd_deputy_learn(deputy, &request, &reply);
	op_control_send(fd, &reply);
}

static void take_signal(struct opd_daemon *daemon, int signal_fd)
{
	struct signalfd_siginfo signal;
	struct op_error logged;

	if (read(signal_fd, &signal, sizeof(signal)) != sizeof(signal))
		return;
	if (signal.ssi_signo == SIGALRM) {
		opd_daemon_log_statistics(daemon);
		return;
	}
	if (signal.ssi_signo != SIGHUP) {
		daemon->is_leaving = true;
		return;
	}
	opd_daemon_reopen(daemon);
	if (daemon->config->file)
		opd_daemon_reload(daemon, &logged);
}

OP_DEFINE_CLEANUP(struct opd_deputy, opd_deputy_destroy)
OP_DEFINE_CLEANUP(struct opd_watchdog, opd_watchdog_destroy)

static int serve(struct opd_daemon *daemon, int listen_fd, int signal_fd, int parent_fd,
		 struct op_error *error)
{
	struct opd_repair repair = { daemon->store, &daemon->log, .listen_fd = listen_fd };
	OP_AUTO(opd_notifier_close) struct opd_notifier notifier;
	OP_AUTO(opd_watchdog_destroyp) struct opd_watchdog *watchdog = NULL;
	OP_AUTO(opd_deputy_destroyp) struct opd_deputy *deputy = NULL;

	opd_notifier_open(&notifier);

	int err = opd_deputy_start(daemon, listen_fd, &deputy);

	if (!err) {
		opd_notify(&notifier, "READY=1");
		err = opd_watchdog_start(&notifier, &watchdog);
	}
	if (err)
		return op_fail_system(error, err, "cannot start a thread");
	/* Last, since nobody would hear of a failure after it. */
	err = parent_fd < 0 ? 0 : announce_start(parent_fd, &daemon->log, error);
	if (err)
		return err;
	while (!daemon->is_leaving) {
		int timeout = opd_repair_work(&repair);
		int feeding = opd_watchdog_note_turn(watchdog);

		opd_daemon_tend(daemon);

		struct pollfd fds[] = {
			{ daemon->recording ? opd_recording_fd(daemon->recording) : -1, POLLIN, 0 },
			{ signal_fd, POLLIN, 0 },
			{ opd_deputy_fd(deputy), POLLIN, 0 },
			{ listen_fd, POLLIN, 0 },
			{ daemon->mailbox.pipe_fd, POLLIN, 0 },
		};

		opd_deputy_note_rest(deputy);
		poll(fds, OP_COUNT_OF(fds), MIN(feeding, timeout));
		opd_deputy_note_work(deputy);
		if (fds[0].revents)
			opd_recording_work(daemon->recording);
		if (fds[1].revents) {
			take_signal(daemon, signal_fd);
			opd_deputy_learn(deputy, NULL, NULL);
		}
		if (fds[4].revents && opd_mailbox_read(&daemon->mailbox))
			opd_daemon_dump(daemon);
		if (fds[2].revents)
			serve_client(daemon, deputy, opd_deputy_take(deputy));
		else if (fds[3].revents)
			serve_client(daemon, deputy, accept_client(&daemon->log, listen_fd));
	}
	opd_notify(&notifier, "STOPPING=1");
	return 0;
}

static int catch_signals(struct op_error *error)
{
	static const int ignored[] = { SIGPIPE, SIGXFSZ, SIGUSR1, SIGUSR2 };
	sigset_t caught;

	for (size_t i = 0; i < OP_COUNT_OF(ignored); i++)
		signal(ignored[i], SIG_IGN);
	sigemptyset(&caught);
	sigaddset(&caught, SIGTERM);
	sigaddset(&caught, SIGINT);
	sigaddset(&caught, SIGHUP);
	sigaddset(&caught, SIGALRM);
	sigprocmask(SIG_BLOCK, &caught, NULL);

	int fd = signalfd(-1, &caught, SFD_CLOEXEC);

	return fd < 0 ? op_fail_system(error, op_errno(), "cannot catch signals") : fd;
}

static int run_daemon(struct opd_daemon *daemon, const struct arguments *arguments,
		      struct op_error *error)
{
	/* After a failure this stays open until we exit, so the parent waits for the message. */
	int parent_fd = arguments->in_foreground ? -1 : detach(error);

	if (parent_fd < 0 && !arguments->in_foreground)
		return parent_fd;

	opd_cost_tend(&daemon->cost);

	OP_AUTO(op_closep) int signal_fd = catch_signals(error);
	int err = signal_fd < 0 ? signal_fd
				: opd_daemon_open(daemon, arguments->config.session_dir,
						  arguments->is_paused, error);

	if (err)
		return err;

	OP_AUTO(op_closep) int listen_fd = op_control_listen(daemon->store->dir_fd);

	if (listen_fd < 0)
		return op_fail_system(error, listen_fd, "cannot make the control socket in %s",
				      arguments->config.session_dir);
	err = serve(daemon, listen_fd, signal_fd, parent_fd, error);
	op_control_unlink(daemon->store->dir_fd);
	return err;
}

int main(int argc, char **argv)
{
	struct poptOption settings[OP_SETTINGS_OPTIONS];
	struct poptOption retired[OP_RETIRED_OPTIONS];
	const struct poptOption table[] = {
		OP_VALUED("session-dir", 0, OPTION_SESSION_DIR, "DIR",
			  "where the samples go (" OP_SERVICE_SESSION_DIR ")"),
		OP_VALUED("config", 0, OPTION_CONFIG, "FILE",
			  "read settings (for that directory, " OP_SERVICE_CONFIG ")"),
		OP_FLAG("foreground", 0, OPTION_FOREGROUND, "do not detach; warn on stderr too"),
		OP_FLAG("paused", 0, OPTION_PAUSED, "wait for opcontrol --start"),
		OP_GROUP(opd_old_flags, "Settings in OProfile's form:"),
		OP_GROUP(settings, "Settings:"),
		OP_GROUP(retired, "For OProfile's scripts:"),
		POPT_TABLEEND,
	};
	struct arguments arguments = { 0 };
	struct op_command command = { PROGRAM,	      "[OPTION...]", table,
				      OP_NO_OPERANDS, take_option,   &arguments };
	OP_AUTO(op_options_free) struct op_options options = { 0 };
	struct opd_daemon daemon = { .config = &arguments.config,
				     .log = { .program = PROGRAM, .terminal = stderr } };
	struct op_error error;

	opd_parser_serve_if_asked(argv);
	op_settings_options(settings, false);
	op_retired_options(retired, OP_OF_OPROFILED);

	int err = op_options_parse(&command, argc, argv, stdout, &options, &error);

	if (!err && !options.answered)
		err = opd_config_load(&arguments.config, &daemon.settings, &error);
	if (!err && !options.answered) {
		err = run_daemon(&daemon, &arguments, &error);
		opd_daemon_close(&daemon);
	}
	opd_config_free(&arguments.config);
	return op_exit_status(PROGRAM, err, &error);
}
