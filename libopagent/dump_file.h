/* A process's jitdump file: where it is, and how it grows without harm to the process. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "libop/base/cursor.h"

/** All zeros is one that is not open. */
struct dump_file {
	/* The process that opened it. */
	pid_t pid;
	int fd;
	dev_t device;
	ino_t inode;
	uint64_t size;
	/* The disk has room up to here. */
	uint64_t reserved;
	/* -errno once a record has been cut short, behind which nothing could be read. */
	int damage;
};

/** Create the file, and announce it to recorders by a mapping that stays until the exit. */
int dump_file_open(struct dump_file *file);

/** For a child, which has inherited its parent's. Async-signal-safe. */
void dump_file_drop(struct dump_file *file);

/** Append whole records, if that leaves room for a load without a name. Only such a one may be
 *  @is_last_word, and take that room. Returns 0 or -errno. */
int dump_file_append(struct dump_file *file, struct op_cursor records, bool is_last_word);
