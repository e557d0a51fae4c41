/* The recorder's log. Notes and warnings are rate-limited, traces are not; every line is safe for
 * a terminal. Used by one thread. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

#include "libdb/odb_store.h"
#include "libop/control/settings.h"

/** Set the first three fields and zero the rest. */
struct opd_log {
	const char *program;
	/* Gets warnings and traces as well as the file does, unless it is NULL. */
	FILE *terminal;
	/* enum op_verbose */
	unsigned verbose;

	FILE *file;
	int dir_fd;
	uint64_t max_disk;
	/* The rate limit: when the lines so far will have been paid for. */
	uint64_t busy_until;
	uint64_t suppressed;
};

/** Start, or start again, appending to ODB_LOG_FILE in @dir_fd, which must stay open.
 *  At 8 MiB the file becomes NAME.old and a new one begins. */
int opd_log_open(struct opd_log *log, int dir_fd);

/** Take only a small part of @max_disk, unless that is 0. */
void opd_log_limit(struct opd_log *log, uint64_t max_disk);

void opd_log_close(struct opd_log *log);

/** Write out buffered traces. */
void opd_log_flush(struct opd_log *log);

OP_PRINTF(2, 3) void opd_log_note(struct opd_log *log, const char *format, ...);
OP_PRINTF(2, 3) void opd_log_warn(struct opd_log *log, const char *format, ...);
OP_PRINTF(2, 3) void opd_log_trace(struct opd_log *log, const char *format, ...);

/** Trace if @subject was asked for; otherwise the arguments are not even evaluated. */
#define OPD_TRACE(log, subject, ...)                                                               \
	(__builtin_expect((log)->verbose & (subject), 0) ? opd_log_trace(log, __VA_ARGS__)         \
							 : (void)0)

struct op_warner opd_log_warner(struct opd_log *log);
