/* opcontrol: starts, steers and stops the daemon of a session directory. */
#include <string.h>
#include <sys/param.h>

#include "libdb/odb_store.h"
#include "libop/base/cleanup.h"
#include "libop/base/text.h"
#include "libop/control/options.h"
#include "libop/control/retired.h"
#include "libop/control/service.h"
#include "utils/opcontrol/doctor.h"
#include "utils/opcontrol/events.h"
#include "utils/opcontrol/setup.h"
#include "utils/opcontrol/status.h"
#include "utils/opcontrol/verify.h"

/* A daemon that cannot even say what its settings are in this time will not shut down. */
#define SHUTDOWN_PATIENCE (15 * OP_SECOND)

struct call {
	struct client client;
	struct daemonrc daemonrc;
	const char *session_dir;
	const struct action *action;
	const char *session_name;
	/* The settings that this call changes. */
	struct op_buffer changes;
	/* It has one of those, or one of OProfile's that changes nothing. */
	bool has_setting;
	bool says_setup;
	bool is_forced;
	bool wants_status;
	const char *format;
	bool as_json;
};

/* OProfile's lines, unless they would spoil JSON. */
static void announce(const struct call *call, const char *line)
{
	fprintf(call->as_json ? stderr : stdout, "%s\n", line);
}

static int set_up(struct call *call, enum launch launch, struct op_error *error)
{
	int result = setup_apply(&call->client, &call->changes, launch, error);

	if (result > 0)
		announce(call, "Daemon started.");
	return MIN(result, 0);
}

static int do_setup(struct call *call, struct op_error *error)
{
	if (!call->has_setting)
		return op_fail(
			error, -EINVAL,
			"give an action or a setting; see opcontrol --help. --session-dir "
			"holds for one call, and SESSION_DIR in ~/.oprofile/daemonrc for all");
	if (!call->client.daemon && op_word_value(op_words_of(&call->changes), "verbose"))
		return op_fail(error, -EINVAL,
			       "--verbose needs a running daemon, or goes with --start");
	return set_up(call, LAUNCH_NONE, error);
}

static int do_start_daemon(struct call *call, struct op_error *error)
{
	return set_up(call, LAUNCH_PAUSED, error);
}

static int do_start(struct call *call, struct op_error *error)
{
	int err = set_up(call, LAUNCH_SAMPLING, error);

	if (!err)
		err = client_ask(&call->client, "start", NULL, NULL, error);
	if (!err)
		announce(call, "Profiler running.");
	return err;
}

static int do_dump(struct call *call, struct op_error *error)
{
	if (!call->client.daemon)
		return op_fail(error, -ESRCH, "no daemon is running in %s", call->session_dir);
	return client_ask(&call->client, "dump", NULL, NULL, error);
}

static int do_reload(struct call *call, struct op_error *error)
{
	if (!call->client.daemon)
		return op_fail(error, -ESRCH, "no daemon is running in %s", call->session_dir);

	int err = client_ask(&call->client, "reload", NULL, NULL, error);

	return err ? err : client_init(&call->client, call->session_dir, error);
}

static int do_stop(struct call *call, struct op_error *error)
{
	if (!call->client.daemon) {
		fputs("Daemon not running\n", stderr);
		odb_store_remove_stale_lock(call->session_dir);
		return 0;
	}
	announce(call, "Stopping profiling.");
	return client_ask(&call->client, "stop", NULL, NULL, error);
}

static int do_shutdown(struct call *call, struct op_error *error)
{
	int err = do_stop(call, error);

	if (err)
		return err;
	if (call->client.daemon)
		announce(call, "Killing daemon.");
	return client_shut_down(&call->client, error);
}

static int kill_stuck_daemon(struct call *call, struct op_error *error)
{
	op_text_say(stderr, PROGRAM,
		    "warning: the daemon does not answer; its last samples will be lost");
	announce(call, "Killing daemon.");

	/* An init system would start another if we killed this one behind its back. */
	int err = call->client.init ? client_shut_down(&call->client, error)
				    : client_kill(&call->client, error);

	odb_store_remove_stale_lock(call->session_dir);
	return err;
}

static int do_init(struct call *call, struct op_error *error)
{
	(void)call;
	(void)error;
	op_text_say(
		stderr, PROGRAM,
		"--init: there is no driver to load; samples come from the kernel's perf events");
	return 0;
}

static int do_deinit(struct call *call, struct op_error *error)
{
	op_text_say(stderr, PROGRAM,
		    "--deinit: there is no driver to unload; this is the same as --shutdown");
	return call->client.daemon || call->client.init ? do_shutdown(call, error) : 0;
}

/* OProfile's daemon had to be told of a change to its session, and scripts look for this. */
static int announce_change(const struct call *call, int result)
{
	if (result >= 0 && call->client.daemon)
		announce(call, "Signalling daemon... done");
	return MIN(result, 0);
}

OP_DEFINE_CLEANUP(struct odb_store, odb_store_close)

/* Save under @name, or with NULL reset, while no daemon runs. */
static int change_store(const char *session_dir, const char *name, struct op_error *error)
{
	OP_AUTO(odb_store_closep) struct odb_store *store = NULL;

	if (!odb_store_exists(session_dir))
		return 0;

	int err = odb_store_open(session_dir, op_terminal_warner(PROGRAM), &store, error);

	if (err)
		return err;
	if (name)
		return odb_store_save(store, name, error);
	err = odb_store_reset(store, error);
	odb_store_prune(store);
	return err;
}

static int do_save(struct call *call, struct op_error *error)
{
	OP_AUTO(op_buffer_free) struct op_buffer words = { 0 };

	op_word_add(&words, "name", "%s", call->session_name);

	int saved = call->client.daemon
			    ? client_ask(&call->client, "save", &words, NULL, error)
			    : change_store(call->session_dir, call->session_name, error);

	if (!saved)
		op_text_say(stderr, PROGRAM, "there are no samples to save");
	return saved ? announce_change(call, saved) : 0;
}

static int do_reset(struct call *call, struct op_error *error)
{
	if (!call->is_forced && op_is_service_store(call->session_dir) &&
	    (call->client.daemon || odb_store_has_history(call->session_dir)))
		return op_fail(error, -EINVAL,
			       "--reset would delete the service's history in %s; add --force, or "
			       "begin afresh and keep it with --save=NAME",
			       call->session_dir);
	return announce_change(call, call->client.daemon
					     ? client_ask(&call->client, "reset", NULL, NULL, error)
					     : change_store(call->session_dir, NULL, error));
}

static int do_doctor(struct call *call, struct op_error *error)
{
	return doctor_print(call->session_dir, &call->daemonrc, call->as_json, error);
}

static int do_list_events(struct call *call, struct op_error *error)
{
	return call->format ? op_fail(error, -EINVAL, "--format does not go with --list-events")
			    : events_list(error);
}

static int do_verify(struct call *call, struct op_error *error)
{
	return verify_print(call->session_dir, call->as_json, error);
}

enum action_kind {
	STEERS,
	SHUTS_DOWN,
	TAKES_SETTINGS,
	/* It prints a report, and has to work whatever state the daemon and its settings are in. */
	EXAMINES,
};

static const struct action {
	const char *name;
	char letter;
	enum action_kind kind;
	const char *argument;
	const char *help;
	int (*run)(struct call *call, struct op_error *error);
} actions[] = {
	{ "setup", 0, TAKES_SETTINGS, NULL, "change settings; implied by any setting", do_setup },
	{ "start", 's', TAKES_SETTINGS, NULL, "start sampling, and the daemon if need be",
	  do_start },
	{ "start-daemon", 0, TAKES_SETTINGS, NULL, "start the daemon with sampling off",
	  do_start_daemon },
	{ "dump", 'd', STEERS, NULL, "return when all samples so far can be read", do_dump },
	{ "reload", 0, STEERS, NULL, "have the daemon read its configuration again", do_reload },
	{ "stop", 't', STEERS, NULL, "stop sampling and keep the daemon", do_stop },
	{ "shutdown", 'h', SHUTS_DOWN, NULL, "stop sampling and the daemon", do_shutdown },
	{ "save", 0, STEERS, "NAME", "rename the current session, and begin a new one", do_save },
	{ "reset", 0, STEERS, NULL, "delete the current session's samples", do_reset },
	{ "doctor", 0, EXAMINES, NULL, "explain what limits the profiles, with fixes", do_doctor },
	{ "verify", 0, EXAMINES, NULL, "check every file of the store for damage", do_verify },
	{ "init", 0, STEERS, NULL, "nothing: there is no driver to load", do_init },
	{ "deinit", 0, SHUTS_DOWN, NULL, "the same as --shutdown", do_deinit },
	{ "list-events", 'l', EXAMINES, NULL, "run ophelp", do_list_events },
};

enum {
	OPTION_SESSION_DIR = OP_OPTION_OWN,
	OPTION_STATUS,
	OPTION_FORMAT,
	OPTION_FORCE,
	OPTION_ACTION
};

static int take_option(void *context, int option, const char *argument, struct op_error *error)
{
	struct call *call = context;

	if (option == OPTION_SESSION_DIR)
		call->session_dir = argument;
	if (option == OPTION_FORMAT)
		call->format = argument;
	call->is_forced |= option == OPTION_FORCE;
	call->wants_status |= option == OPTION_STATUS;
	call->says_setup |= option == OPTION_ACTION;

	int retired = op_retired_take(option, argument, op_terminal_warner(PROGRAM), error);

	call->has_setting |= op_settings_take(option, argument, &call->changes) || retired;
	/* --setup is the first, and goes with the actions that take settings. */
	if (option <= OPTION_ACTION)
		return MIN(retired, 0);
	if (call->action)
		return op_fail(error, -EINVAL, "one action at a time, not --%s and --%s",
			       call->action->name, actions[option - OPTION_ACTION].name);
	call->action = &actions[option - OPTION_ACTION];
	call->session_name = argument;
	return 0;
}

static int check_call(struct call *call, struct op_error *error)
{
	bool sets_up = call->has_setting || call->says_setup;

	call->as_json = call->format && !strcmp(call->format, "json");
	if (!call->action && (sets_up || !call->wants_status))
		call->action = &actions[0];
	if (sets_up && call->action->kind != TAKES_SETTINGS)
		return op_fail(error, -EINVAL,
			       "settings go alone or with --start or --start-daemon, not with --%s",
			       call->action->name);
	if (call->format && !call->as_json && strcmp(call->format, "text") != 0)
		return op_fail(error, -EINVAL, "--format: '%s' is neither text nor json",
			       call->format);

	bool examines = call->action && call->action->kind == EXAMINES;

	if (examines && call->wants_status)
		return op_fail(error, -EINVAL, "--status does not go with --%s",
			       call->action->name);
	if (call->format && !call->wants_status && !examines)
		return op_fail(error, -EINVAL, "--format goes with --status, --doctor or --verify");
	if (call->is_forced && (!call->action || call->action->run != do_reset))
		return op_fail(error, -EINVAL, "--force goes with --reset");
	return 0;
}

static bool is_of_kind(const struct call *call, enum action_kind kind)
{
	return call->action && call->action->kind == kind;
}

static int consult_daemonrc(struct call *call, struct op_error *error)
{
	struct op_warner warner = op_terminal_warner(PROGRAM);
	struct daemonrc *file = &call->daemonrc;

	daemonrc_find(file, warner);
	file->rules = (struct op_config_rules){
		.has_session_dir = true,
		.overrides = op_words_of(&call->changes),
		.is_lenient = true,
		.warner = is_of_kind(call, TAKES_SETTINGS) ? warner : (struct op_warner){ 0 },
	};
	call->client.daemonrc = file;
	if (call->session_dir)
		return 0;

	int err = daemonrc_read_session_dir(file, error);

	call->session_dir = file->session_dir[0] ? file->session_dir : OP_SERVICE_SESSION_DIR;
	return err;
}

static int run(struct call *call, struct op_error *error)
{
	int err = check_call(call, error);

	if (!err && (!call->action || call->action->run != do_list_events))
		err = consult_daemonrc(call, error);
	if (err || is_of_kind(call, EXAMINES))
		return err ? err : call->action->run(call, error);
	call->client.patience = is_of_kind(call, SHUTS_DOWN) ? SHUTDOWN_PATIENCE : 0;
	err = client_init(&call->client, call->session_dir, error);
	call->client.patience = 0;
	/* Damaged settings stand only in the way of what would use them. */
	if (err == -EBADMSG && !is_of_kind(call, TAKES_SETTINGS)) {
		op_text_say(stderr, PROGRAM, "warning: %s", error->message);
		err = 0;
	}
	if (err == -ETIMEDOUT && is_of_kind(call, SHUTS_DOWN))
		err = kill_stuck_daemon(call, error);
	else if (!err && call->action)
		err = call->action->run(call, error);
	if (err == -ECHILD)
		return EXIT_FAILURE;
	return err || !call->wants_status ? err : status_print(&call->client, call->as_json, error);
}

int main(int argc, char **argv)
{
	struct poptOption action_options[OP_COUNT_OF(actions) + 1] = { 0 };
	struct poptOption settings[OP_SETTINGS_OPTIONS];
	struct poptOption retired[OP_RETIRED_OPTIONS];
	const struct poptOption table[] = {
		OP_VALUED("session-dir", 0, OPTION_SESSION_DIR, "DIR",
			  "whose daemon is meant (" OP_SERVICE_SESSION_DIR ")"),
		OP_FLAG("status", 0, OPTION_STATUS, "show state, settings and sample counts"),
		OP_VALUED("format", 0, OPTION_FORMAT, "FORMAT", "for reports: text or json"),
		OP_FLAG("force", 0, OPTION_FORCE, "for --reset: even the service's history"),
		OP_GROUP(action_options, "Actions:"),
		OP_GROUP(settings, "Settings:"),
		OP_GROUP(retired, "For OProfile's scripts:"),
		POPT_TABLEEND,
	};
	struct call call = { 0 };
	struct op_command command = { PROGRAM,	      "[OPTION...]", table,
				      OP_NO_OPERANDS, take_option,   &call };
	OP_AUTO(op_options_free) struct op_options options = { 0 };
	struct op_error error;

	for (size_t i = 0; i < OP_COUNT_OF(actions); i++)
		action_options[i] = (struct poptOption){
			.longName = actions[i].name,
			.shortName = actions[i].letter,
			.argInfo = actions[i].argument ? POPT_ARG_STRING : POPT_ARG_NONE,
			.val = OPTION_ACTION + (int)i,
			.descrip = actions[i].help,
			.argDescrip = actions[i].argument,
		};
	op_settings_options(settings, false);
	op_retired_options(retired, OP_OF_OPCONTROL);

	int result = op_options_parse(&command, argc, argv, stdout, &options, &error);

	if (!result && !options.answered)
		result = run(&call, &error);
	op_buffer_free(&call.changes);
	return op_exit_status(PROGRAM, result, &error);
}
