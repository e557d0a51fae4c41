/* Keeps events on every CPU that is online. The kernel ends a CPU's events without a word when it
 * goes offline, and they stay dead when it returns. */
#pragma once

#include "daemon/opd_drain.h"
#include "daemon/opd_log.h"

struct opd_hotplug;

/** The events of @rings are on CPUs, not on tasks. They must be on during every check, and the
 *  arguments must outlive the result. */
int opd_hotplug_create(struct opd_rings *rings, struct opd_drain *drain, struct opd_log *log,
		       struct opd_hotplug **ret);

/** Accepts NULL. */
void opd_hotplug_destroy(struct opd_hotplug *hotplug);

/** Close dead rings and open missing ones; unless @at_once, that may be put off a little. Returns
 * the time from which a CPU may have run unwatched, or UINT64_MAX if none has. */
uint64_t opd_hotplug_check(struct opd_hotplug *hotplug, bool at_once);

/** No later check will return an earlier time than this. */
uint64_t opd_hotplug_valid_until(const struct opd_hotplug *hotplug);

/** The kernel's count of device events at that time or later; 0 if there is no telling. */
uint64_t opd_hotplug_uevents(const struct opd_hotplug *hotplug);
