/* Feeds the service manager's watchdog while the main loop turns, and also while that waits for
 * the kernel, as on a frozen disk. Not even SIGKILL ends such a wait, so a restart would only
 * throw away the samples that are queued. */
#pragma once

#include "daemon/service/opd_notify.h"

struct opd_watchdog;

/** Call from the main thread. *ret is NULL if the manager has no watchdog. @notifier must outlive
 *  it. */
int opd_watchdog_start(const struct opd_notifier *notifier, struct opd_watchdog **ret);

/* These two accept NULL. */

void opd_watchdog_destroy(struct opd_watchdog *watchdog);

/** The main loop has turned. Returns the timeout for poll() until it has to again, or INT_MAX. */
int opd_watchdog_note_turn(struct opd_watchdog *watchdog);
