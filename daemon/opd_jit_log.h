/* Takes what a process's files say through the parser into its log in images/. */
#pragma once

#include "daemon/opd_jit_reader.h"

/** A perf map or a jitdump file. */
struct opd_jit_account {
	enum opd_parser_task task;
	int fd;
	struct op_jit_progress progress;
	/* What we have not read took effect after this. */
	uint64_t quiet_until;
	/* The next entry that is saved voids the earlier ones. */
	bool starts_over;
	bool is_given_up;
	/* While there is no room for more names: since when, and when to try again. Else 0. */
	uint64_t paused_at;
	uint64_t retry_at;
	/* Its last entry in the log says so. */
	bool shows_pause;
};

/** The owner keeps the first four fields up to date, and zeroes the rest. */
struct opd_jit_log {
	struct opd_vault *vault;
	struct opd_parser *parser;
	uint32_t user;
	struct opd_jit_look *look;

	struct odb_jit_log batch;
	struct odb_jit_header saved_header;
	/* Of the entries as they were in memory, and of the file. */
	uint64_t saved_size;
	uint64_t file_size;
	uint64_t saved_lines;
	bool is_private;
	bool needs_sync;
	uint64_t synced_at;
};

/** Let @account go on with the file @fd, from its start. @path may be NULL if @fd shows it. */
void opd_jit_adopt(struct opd_jit_log *log, struct opd_jit_account *account, int fd,
		   const char *path);

/** Parse and save the file up to @size. What has no time of its own took effect by @until.
 *  Returns 0, -errno, or 1 if some is left: more than one look takes, or than there is room for. */
int opd_jit_read_on(struct opd_jit_log *log, struct opd_jit_account *account, uint64_t size,
		    uint64_t until);

/** Warn, and void the account's names from @time on, since they would become wrong. */
void opd_jit_give_up(struct opd_jit_log *log, struct opd_jit_account *account, int cause,
		     uint64_t time);

/** End a look: save the header if that has changed, and sync now and then. */
void opd_jit_log_complete(struct opd_jit_log *log);
