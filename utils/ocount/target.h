/* The threads or CPUs that ocount's options stand for. */
#pragma once

#include "utils/ocount/meters.h"

enum target_kind { TARGET_COMMAND, TARGET_SYSTEM, TARGET_CPUS, TARGET_PROCESSES, TARGET_THREADS };

static inline bool target_is_cpus(enum target_kind kind)
{
	return kind == TARGET_SYSTEM || kind == TARGET_CPUS;
}

/** Fill the empty @ids, in order and without repeats, for any kind but a command. @list is the
 *  option's argument. A process stands for its threads. */
int target_resolve(enum target_kind kind, const char *list, meter_ids *ids, struct op_error *error);

/** Whether any of the threads or processes of @list still runs. */
bool target_is_alive(enum target_kind kind, const char *list);

/** Append the full path that execvp() finds for @command, or else @command. */
void target_add_path(const char *command, struct op_buffer *out);
