/* opserve: shows a store to browsers, pprof and Prometheus. */
#include "libop/base/cleanup.h"
#include "libop/base/parse.h"
#include "libop/control/options.h"
#include "utils/opserve/server.h"
#include "utils/opserve/start.h"

#define USUAL_PLACE "127.0.0.1:7097"

enum {
	OPTION_SESSION_DIR = OP_OPTION_OWN,
	OPTION_LISTEN,
	OPTION_HOST,
	OPTION_TOKEN_FILE,
	OPTION_NO_TOKEN,
	OPTION_USER,
	OPTION_MAX_REPORTS,
	OPTION_MAX_TIME,
	OPTION_MAX_MEMORY,
	OPTION_MAX_SIZE,
};

enum { MOST_REPORTS = 64, LEAST_SIZE = 4096 };

static const struct poptOption option_table[] = {
	OP_VALUED("session-dir", 0, OPTION_SESSION_DIR, "DIR",
		  "the store to serve (" OP_SERVICE_SESSION_DIR ")"),
	OP_VALUED("listen", 0, OPTION_LISTEN, "[ADDRESS:]PORT", "where (" USUAL_PLACE ")"),
	OP_VALUED("host", 0, OPTION_HOST, "NAME", "a further name that clients may call it by"),
	OP_VALUED("token-file", 0, OPTION_TOKEN_FILE, "FILE",
		  "has the token that clients must send"),
	OP_FLAG("no-token", 0, OPTION_NO_TOKEN, "answer whoever can connect"),
	OP_VALUED("user", 0, OPTION_USER, "USER", "whom to become if started as root (nobody)"),
	OP_VALUED("max-reports", 0, OPTION_MAX_REPORTS, "N", "at a time (4)"),
	OP_VALUED("max-time", 0, OPTION_MAX_TIME, "TIME", "for making one (5m)"),
	OP_VALUED("max-memory", 0, OPTION_MAX_MEMORY, "SIZE", "for making one (2G)"),
	OP_VALUED("max-size", 0, OPTION_MAX_SIZE, "SIZE", "of one (256M)"),
	POPT_TABLEEND,
};

struct arguments {
	struct op_options parsed;
	struct server_settings settings;
	const char *place;
	const char *token_file;
	bool wants_no_token;
	const char *user;
};

static void arguments_free(struct arguments *arguments)
{
	guard_free(&arguments->settings.guard);
	op_options_free(&arguments->parsed);
}

static int take_size(const char *name, const char *text, uint64_t *ret, struct op_error *error)
{
	if (op_parse_size(text, ret) && *ret >= LEAST_SIZE)
		return 0;
	return op_fail(error, -EINVAL, "--%s: '%s' is not a size of 4K or more", name, text);
}

static int take_limit(struct server_settings *settings, int option, const char *text,
		      struct op_error *error)
{
	struct job_limits *limits = &settings->limits;

	switch (option) {
	case OPTION_MAX_REPORTS:
		if (op_parse_number(text, MOST_REPORTS, &settings->most_reports) &&
		    settings->most_reports)
			return 0;
		return op_fail(error, -EINVAL, "--max-reports: '%s' is not a number from 1 to %d",
			       text, MOST_REPORTS);
	case OPTION_MAX_TIME:
		if (op_parse_duration(text, &limits->time) && limits->time >= OP_MILLISECOND &&
		    limits->time <= OP_DAY)
			return 0;
		return op_fail(error, -EINVAL, "--max-time: '%s' is not a time from 1ms to 1d",
			       text);
	case OPTION_MAX_MEMORY:
		return take_size("max-memory", text, &limits->memory, error);
	default:
		return take_size("max-size", text, &limits->size, error);
	}
}

static int take_option(void *context, int option, const char *argument, struct op_error *error)
{
	struct arguments *arguments = context;
	struct server_settings *settings = &arguments->settings;

	switch (option) {
	case OPTION_SESSION_DIR:
		settings->session_dir = argument;
		return 0;
	case OPTION_LISTEN:
		arguments->place = argument;
		return 0;
	case OPTION_HOST:
		if (!*argument || strpbrk(argument, "/[ ") ||
		    (strchr(argument, ':') && strchr(argument, ':') == strrchr(argument, ':')))
			return op_fail(error, -EINVAL,
				       "--host: '%s' is not a bare name or address, without a port",
				       argument);
		return op_array_push(&settings->guard.hosts, argument) ? 0 : op_fail_memory(error);
	case OPTION_TOKEN_FILE:
		arguments->token_file = argument;
		return 0;
	case OPTION_NO_TOKEN:
		arguments->wants_no_token = true;
		return 0;
	case OPTION_USER:
		arguments->user = argument;
		return 0;
	default:
		return take_limit(settings, option, argument, error);
	}
}

static int choose_token(struct arguments *arguments, struct op_error *error)
{
	if (arguments->token_file && arguments->wants_no_token)
		return op_fail(error, -EINVAL, "--token-file does not go with --no-token");
	if (arguments->token_file)
		return guard_read_token(&arguments->settings.guard, arguments->token_file, error);
	if (arguments->wants_no_token)
		return 0;
	return op_fail(error, -EINVAL,
		       "give --token-file=FILE, made with (umask 077; head -c 24 /dev/urandom | "
		       "basenc --base64url >FILE); or --no-token, to show the profiles to whoever "
		       "can connect");
}

static void warn_if_exposed(int listen_fd)
{
	const struct op_warner warner = op_terminal_warner(PROGRAM);
	struct address address = address_of(listen_fd, false);

	if (strncmp(address.host, "127.", 4) != 0 && strcmp(address.host, "::1") != 0)
		op_warn(&warner, "other machines may connect, and nothing is encrypted; prefer a "
				 "tunnel or a proxy with TLS");
}

static int run(struct arguments *arguments, struct op_error *error)
{
	const char *session_dir = arguments->settings.session_dir;
	const char *missing = SERVER_MISSING;
	int err =
		missing ? op_fail(error, -ENOTSUP, "%s", missing) : choose_token(arguments, error);
	OP_AUTO(op_closep) int listen_fd = err ? err : start_listening(arguments->place, error);
	OP_AUTO(health_free) struct health health = { .dir.fd = -1 };

	if (listen_fd < 0)
		return listen_fd;
	err = start_without_privileges(arguments->user, session_dir, error);
	if (err)
		return err;
	err = health_open(&health, session_dir, error);
	if (err == -EACCES)
		op_error_prefix(error, "as the user with id %u", geteuid());
	if (err)
		return err;
	warn_if_exposed(listen_fd);
	return server_run(&arguments->settings, op_take_fd(&listen_fd), &health, error);
}

int main(int argc, char **argv)
{
	OP_AUTO(arguments_free)
	struct arguments arguments = {
		.settings = { OP_SERVICE_SESSION_DIR,
			      .limits = { 5 * OP_MINUTE, UINT64_C(2) << 30, UINT64_C(256) << 20 },
			      .most_reports = 4 },
		.place = USUAL_PLACE,
	};
	struct op_command command = { PROGRAM,	      "[OPTION...]", option_table,
				      OP_NO_OPERANDS, take_option,   &arguments };
	struct op_error error;
	int err = op_options_parse(&command, argc, argv, stdout, &arguments.parsed, &error);

	if (!err && !arguments.parsed.answered)
		err = run(&arguments, &error);
	return op_exit_status(PROGRAM, err, &error);
}
