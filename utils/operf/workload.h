/* What an operf run waits for: a command that it starts, a running process, or just a signal. */
#pragma once

#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "libop/base/error.h"

struct workload {
	/* The command's, until it has been waited for; else 0. */
	pid_t child;
	int signal_fd;
	/* Readable when the command or the watched process has ended, or -1. */
	int exit_fd;
	/* To the child that waits to exec, and back with the errno if that fails. */
	int gate_fd;
	/* When a command that was asked to stop is killed; 0 before it is asked. */
	uint64_t kill_at;
};

#define WORKLOAD_INIT                                                                              \
	{                                                                                          \
		.signal_fd = -1, .exit_fd = -1, .gate_fd = -1                                      \
	}

/** Catch the signals that end a run. Fork a child for @command, unless that is empty, to wait for
 *  workload_launch(); watch @pid, unless that is 0. Call this before any thread exists. */
int workload_prepare(struct workload *workload, const char **command, pid_t pid,
		     struct op_error *error);

/** Let the command exec. Returns its -errno if it cannot. */
int workload_launch(struct workload *workload, const char *name, struct op_error *error);

/** Wait until @fd is readable. Returns false instead once the run is over. */
bool workload_wait(struct workload *workload, int fd);

/** For a caller that waits by itself: act on a signal that has come. Returns whether the run goes
 * on. */
bool workload_take_signals(struct workload *workload);

/** What a shell makes of a @status from waitpid(). */
int workload_shell_status(int status);

/** Wait for the command and return its status as a shell would; 0 if there is none. */
int workload_exit_status(struct workload *workload);

/** A command that has not been launched ends without running; one that has is killed. */
void workload_free(struct workload *workload);
