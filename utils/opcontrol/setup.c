#include "utils/opcontrol/setup.h"

#include "libop/base/cleanup.h"
#include "libop/base/text.h"
#include "libop/control/options.h"
#include "libop/control/service.h"

/* Only the file lasts, so changes go to a running daemon or nowhere. */
static int set_up_service(struct client *client, struct op_settings *wanted,
			  struct op_buffer *changes, enum launch launch, struct op_error *error)
{
	bool differs = !op_settings_equal(wanted, &client->settings);
	int err = op_settings_resolve(changes, error);

	if (err)
		return err;
	if (!client->daemon && !launch && differs)
		return op_fail(error, -EINVAL,
			       "the service takes its settings from " OP_SERVICE_CONFIG
			       "; edit that, or give them with --start for one run");
	if (!client->daemon && launch) {
		if (client->daemonrc->path[0])
			op_text_say(stderr, PROGRAM,
				    "the service takes its settings from " OP_SERVICE_CONFIG
				    ", and not from %s",
				    client->daemonrc->path);
		err = client_launch(client, launch == LAUNCH_PAUSED, error);
		if (!err && launch == LAUNCH_PAUSED)
			err = client_ask(client, "stop", NULL, NULL, error);
	}
	if (err || !differs)
		return err;
	err = client_ask(client, "setup", changes, NULL, error);
	if (err)
		return err;
	client->settings = *wanted;
	op_text_say(stderr, PROGRAM,
		    "this lasts until the service reloads or restarts; to keep it, "
		    "edit " OP_SERVICE_CONFIG);
	return 0;
}

static int launch_own(struct client *client, enum launch launch, struct op_error *error)
{
	int err = client_launch(client, launch == LAUNCH_PAUSED, error);

	if (err == -ECHILD && client->has_read_daemonrc)
		op_text_say(stderr, PROGRAM, "the settings of %s apply too; --status shows them",
			    client->daemonrc->path);
	else if (err == -ECHILD && client->has_remembered_settings)
		op_text_say(stderr, PROGRAM,
			    "settings from earlier calls apply too; --status shows them");
	return err;
}

static int set_up_own(struct client *client, bool has_changes, enum launch launch,
		      struct op_error *error)
{
	OP_AUTO(op_buffer_free) struct op_buffer words = { 0 };
	int err = 0;

	op_settings_write(&client->settings, &words);
	if (client->daemon && has_changes)
		err = client_ask(client, "setup", &words, NULL, error);
	if (!client->daemon && launch)
		err = launch_own(client, launch, error);
	return err || !has_changes ? err : client_remember_settings(client, error);
}

/* An old daemonrc names a kernel of its time, and we can do without. */
static void forget_lost_vmlinux(struct client *client, struct op_cursor changes)
{
	char *path = client->settings.vmlinux;

	if (!client->has_read_daemonrc || !*path || op_word_value(changes, "vmlinux") ||
	    !access(path, F_OK))
		return;
	op_text_say(stderr, PROGRAM, "warning: there is no %s; going on as with --no-vmlinux",
		    path);
	*path = '\0';
}

/* A daemon that we run ourselves speaks for itself, though it is never told of "default". */
static void warn_of_stand_ins(const struct op_settings *settings, bool runs_daemon)
{
	for (size_t i = 0; i < settings->event_count; i++) {
		struct op_event event = settings->events[i];

		if (!runs_daemon || event.is_default)
			op_event_fall_back(&event, OP_FOR_SAMPLING, op_terminal_warner(PROGRAM));
	}
}

int setup_apply(struct client *client, struct op_buffer *changes, enum launch launch,
		struct op_error *error)
{
	struct op_cursor words = op_words_of(changes);
	bool launches = launch && !client->daemon;
	bool names_events = op_word_value(words, "event") || op_word_value(words, "events");
	bool runs_daemon = launches && !client->init && !(client->is_configured && names_events);

	forget_lost_vmlinux(client, words);

	struct op_settings wanted = client->settings;
	int err = op_settings_apply(&wanted, words, error);

	if (err)
		return err;
	if (client->is_configured) {
		err = set_up_service(client, &wanted, changes, launch, error);
	} else {
		client->settings = wanted;
		err = set_up_own(client, changes->size, launch, error);
	}
	if (!err && (launches || names_events))
		warn_of_stand_ins(&wanted, runs_daemon);
	return err ? err : launches;
}
