/* operf --trace and --trace-all: a command's calls, in place of samples. */
#pragma once

#include "libop/base/error.h"
#include "libop/control/settings.h"

struct trace_request {
	/* The lists of --trace, joined with commas; NULL for --trace-all. */
	const char *functions;
	const char **command;
	const char *session_dir;
	bool appends;
	const struct op_settings *settings;
	/* The settings that were given. */
	struct op_cursor words;
};

/** Returns the command's status, or -errno. */
int trace_command(const struct trace_request *request, struct op_error *error);
