/* Finding out whether an event works, by opening it. It stays disabled, and so sees nothing. */
#pragma once

#include "libop/perf/event.h"

/** Returns 0 if this user can open @event that way, at least for the user code of own tasks. */
int trial_open(const struct op_event *event, enum op_event_use use, struct op_error *error);
