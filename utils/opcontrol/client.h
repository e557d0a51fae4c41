/* opcontrol's dealings with the daemon of one session directory, running or not. */
#pragma once

#include <sys/types.h>

#include "libop/control/settings.h"
#include "utils/opcontrol/daemonrc.h"
#include "utils/opcontrol/init.h"

struct client {
	/* How long to wait for an answer; 0 is long enough for any. client_init() keeps this. */
	uint64_t patience;
	/* May be NULL. That is kept too. */
	const struct daemonrc *daemonrc;
	const char *session_dir;
	/* 0 if no daemon runs. */
	pid_t daemon;
	/* The running daemon's, or else those that the next one will start with. */
	struct op_settings settings;
	bool has_remembered_settings;
	bool has_read_daemonrc;
	/* What starts and stops the daemon, if this is the service's store. */
	enum init_system init;
	/* The lasting settings are those of the service's file, and we remember none. */
	bool is_configured;
};

/** Find out whether a daemon runs, and fill in the settings. Returns -EBADMSG if those
 *  for the next daemon cannot be read. */
int client_init(struct client *client, const char *session_dir, struct op_error *error);

/** Ask the daemon for @action. @words and @reply may be NULL. Returns its result, or -errno. */
int client_ask(const struct client *client, const char *action, const struct op_buffer *words,
	       struct op_buffer *reply, struct op_error *error);

/** Start a daemon with the client's settings, or if it is configured with the file's, which then
 *  are the client's. An init system ignores @paused. The daemon prints its own errors: those return
 * -ECHILD. */
int client_launch(struct client *client, bool paused, struct op_error *error);

/** Shut the daemon down, if one runs, and wait until it has gone. */
int client_shut_down(struct client *client, struct op_error *error);

/** For a daemon that does not answer: kill it, and wait until it has gone. */
int client_kill(struct client *client, struct op_error *error);

/** Keep the settings for the daemons that opcontrol starts here later. */
int client_remember_settings(const struct client *client, struct op_error *error);
