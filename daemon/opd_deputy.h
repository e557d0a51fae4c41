/* Answers for the main thread while a frozen disk, or anything else, holds that up. It tells the
 * status and the settings as they last were, and leaves other requests for the main thread's
 * return. All calls are from the main thread. */
#pragma once

#include "daemon/opd_daemon.h"

struct opd_deputy;

/** @daemon and @listen_fd must outlive it. */
int opd_deputy_start(struct opd_daemon *daemon, int listen_fd, struct opd_deputy **ret);

/** Accepts NULL. */
void opd_deputy_destroy(struct opd_deputy *deputy);

/** Call these two around the wait for work. */
void opd_deputy_note_rest(struct opd_deputy *deputy);
void opd_deputy_note_work(struct opd_deputy *deputy);

/** The daemon has answered @request with @reply; both are NULL if a signal may have changed it. */
void opd_deputy_learn(struct opd_deputy *deputy, const struct op_buffer *request,
		      const struct op_buffer *reply);

/** Readable while it has a connection for opd_deputy_take(). */
int opd_deputy_fd(const struct opd_deputy *deputy);

/** The oldest connection whose request it has left unread, or -1. Those of clients that have
 *  given up are dropped, since their users were told that the action failed. */
int opd_deputy_take(struct opd_deputy *deputy);
