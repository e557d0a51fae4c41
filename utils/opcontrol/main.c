/* opcontrol: starts, steers and stops the daemon of a session directory. */
#include <string.h>

#include "libdb/odb_store.h"
#include "libop/base/cleanup.h"
#include "libop/base/text.h"
#include "libop/control/options.h"
#include "libop/control/service.h"
#include "utils/opcontrol/doctor.h"
#include "utils/opcontrol/events.h"
#include "utils/opcontrol/status.h"
#include "utils/opcontrol/verify.h"

#define PROGRAM "opcontrol"

struct call {
	struct client client;
	const char *session_dir;
	const struct action *action;
	const char *session_name;
	/* The settings that this call changes. */
	struct op_buffer changes;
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

/* Only the file lasts, so changes go to a running daemon or nowhere. */
static int set_up_service(struct call *call, bool launches, bool paused, struct op_error *error)
{
	struct client *client = &call->client;
	struct op_settings wanted = client->settings;
	int err = op_settings_resolve(&call->changes, error);

	if (!err)
		err = op_settings_apply(&wanted, op_words_of(&call->changes), error);
	if (err)
		return err;

	bool differs = !op_settings_equal(&wanted, &client->settings);

	if (!client->daemon && !launches && differs)
		return op_fail(error, -EINVAL,
			       "the service takes its settings from " OP_SERVICE_CONFIG
			       "; edit that, or give them with --start for one run");
	if (!client->daemon && launches) {
		err = client_launch(client, paused, error);
		if (!err && paused)
			err = client_ask(client, "stop", NULL, NULL, error);
		if (!err)
			announce(call, "Daemon started.");
	}
	if (err || !differs)
		return err;
	err = client_ask(client, "setup", &call->changes, NULL, error);
	if (err)
		return err;
	client->settings = wanted;
	op_text_say(stderr, PROGRAM,
		    "this lasts until the service reloads or restarts; to keep it, "
		    "edit " OP_SERVICE_CONFIG);
	return 0;
}

/* Put the changes into effect, and keep them once they are known to work. */
static int set_up(struct call *call, bool launches, bool paused, struct op_error *error)
{
	if (call->client.is_configured)
		return set_up_service(call, launches, paused, error);

	OP_AUTO(op_buffer_free) struct op_buffer words = { 0 };
	struct client *client = &call->client;
	int err = op_settings_apply(&client->settings, op_words_of(&call->changes), error);

	op_settings_write(&client->settings, &words);
	if (!err && client->daemon && call->changes.size)
		err = client_ask(client, "setup", &words, NULL, error);
	if (!err && !client->daemon && launches) {
		err = client_launch(client, paused, error);
		if (!err)
			announce(call, "Daemon started.");
		if (err == -ECHILD && client->has_remembered_settings)
			op_text_say(stderr, PROGRAM,
				    "settings from earlier calls apply too; --status shows them");
	}
	return err || !call->changes.size ? err : client_remember_settings(client, error);
}

static int do_setup(struct call *call, struct op_error *error)
{
	if (!call->changes.size)
		return op_fail(error, -EINVAL, "give an action or a setting; see opcontrol --help");
	if (!call->client.daemon && op_word_value(op_words_of(&call->changes), "verbose"))
		return op_fail(error, -EINVAL,
			       "--verbose needs a running daemon, or goes with --start");
	return set_up(call, false, false, error);
}

static int do_start_daemon(struct call *call, struct op_error *error)
{
	return set_up(call, true, true, error);
}

static int do_start(struct call *call, struct op_error *error)
{
	int err = set_up(call, true, false, error);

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
	return saved < 0 ? saved : 0;
}

static int do_reset(struct call *call, struct op_error *error)
{
	if (!call->is_forced && op_is_service_store(call->session_dir) &&
	    odb_store_exists(call->session_dir))
		return op_fail(error, -EINVAL,
			       "--reset would delete the service's history in %s; add --force, or "
			       "begin afresh and keep it with --save=NAME",
			       call->session_dir);
	return call->client.daemon ? client_ask(&call->client, "reset", NULL, NULL, error)
				   : change_store(call->session_dir, NULL, error);
}

static int do_doctor(struct call *call, struct op_error *error)
{
	return doctor_print(call->session_dir, call->as_json, error);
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
	{ "shutdown", 'h', STEERS, NULL, "stop sampling and the daemon", do_shutdown },
	{ "save", 0, STEERS, "NAME", "rename the current session, and begin a new one", do_save },
	{ "reset", 0, STEERS, NULL, "delete the current session's samples", do_reset },
	{ "doctor", 0, EXAMINES, NULL, "explain what limits the profiles, with fixes", do_doctor },
	{ "verify", 0, EXAMINES, NULL, "check every file of the store for damage", do_verify },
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
	op_settings_take(option, argument, &call->changes);
	if (option < OPTION_ACTION)
		return 0;
	if (call->action)
		return op_fail(error, -EINVAL, "one action at a time, not --%s and --%s",
			       call->action->name, actions[option - OPTION_ACTION].name);
	call->action = &actions[option - OPTION_ACTION];
	call->session_name = argument;
	return 0;
}

static int run(struct call *call, struct op_error *error)
{
	call->as_json = call->format && !strcmp(call->format, "json");
	if (!call->action && (call->changes.size || !call->wants_status))
		call->action = &actions[0];
	if (call->changes.size && call->action->kind != TAKES_SETTINGS)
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
	if (examines)
		return call->action->run(call, error);

	int err = client_init(&call->client, call->session_dir, error);

	/* Damaged settings stand only in the way of what would use them. */
	if (err == -EBADMSG && !(call->action && call->action->kind == TAKES_SETTINGS)) {
		op_text_say(stderr, PROGRAM, "warning: %s", error->message);
		err = 0;
	}
	if (!err && call->action)
		err = call->action->run(call, error);
	if (err == -ECHILD)
		return EXIT_FAILURE;
	return err || !call->wants_status ? err : status_print(&call->client, call->as_json, error);
}

int main(int argc, char **argv)
{
	struct poptOption action_options[OP_COUNT_OF(actions) + 1] = { 0 };
	struct poptOption settings[OP_SETTINGS_OPTIONS];
	const struct poptOption table[] = {
		OP_VALUED("session-dir", 0, OPTION_SESSION_DIR, "DIR",
			  "whose daemon is meant (" OP_SERVICE_SESSION_DIR ")"),
		OP_FLAG("status", 0, OPTION_STATUS, "show state, settings and sample counts"),
		OP_VALUED("format", 0, OPTION_FORMAT, "FORMAT", "for reports: text or json"),
		OP_FLAG("force", 0, OPTION_FORCE, "for --reset: even the service's history"),
		OP_GROUP(action_options, "Actions:"),
		OP_GROUP(settings, "Settings:"),
		POPT_TABLEEND,
	};
	struct call call = { .session_dir = OP_SERVICE_SESSION_DIR };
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

	int result = op_options_parse(&command, argc, argv, stdout, &options, &error);

	if (!result && !options.answered)
		result = run(&call, &error);
	op_buffer_free(&call.changes);
	return op_exit_status(PROGRAM, result, &error);
}
