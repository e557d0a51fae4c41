/* The HTTP server. It has one thread, which never waits for a client or for a report. */
#pragma once

#include "utils/opserve/guard.h"
#include "utils/opserve/health.h"
#include "utils/opserve/job.h"

#define PROGRAM "opserve"

#ifdef HAVE_MICROHTTPD
#define SERVER_MISSING NULL
#else
#define SERVER_MISSING "this build is without libmicrohttpd, which opserve needs"
#endif

struct server_settings {
	const char *session_dir;
	struct guard guard;
	struct job_limits limits;
	uint64_t most_reports;
};

/** Serve until SIGTERM or SIGINT. Takes over @listen_fd. */
int server_run(const struct server_settings *settings, int listen_fd, struct health *health,
	       struct op_error *error);
