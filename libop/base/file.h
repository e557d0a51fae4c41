/* Whole-file reads and all-or-nothing writes. */
#pragma once

#include <dirent.h>
#include <stdbool.h>
#include <stddef.h>
#include <sys/stat.h>

#include "libop/base/buffer.h"

#define OP_FILE_MODE 0640
#define OP_DIRECTORY_MODE 0750

/** Files whose names start with this are being written, or were when a writer died. */
#define OP_SCRATCH_PREFIX ".new-"

static inline bool op_is_same_file(const struct stat *a, const struct stat *b)
{
	return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

/** Where the open file is now, for the caller to free. NULL if no path leads to it. */
char *op_path_of(int fd);

int op_write_all(int fd, const void *data, size_t size);

/** Open a regular file for reading. Anything else is -EINVAL, and a FIFO does not block. */
int op_open_regular(int dir_fd, const char *name);

/** As openat() with O_CLOEXEC, under the RESOLVE_ flags of openat2(2). */
int op_open_resolving(int dir_fd, const char *path, int flags, uint64_t resolve);

/** Replace @content with the file's. Returns -EFBIG for one of more than @limit bytes. */
int op_read_file(int dir_fd, const char *name, size_t limit, struct op_buffer *content);

/** The number in a /proc/sys file, or @fallback. */
long op_read_sysctl(const char *path, long fallback);

/** Whether this process is in the machine's own namespace of the @kind "pid", "user" or "cgroup".
 */
bool op_is_in_first_namespace(const char *kind);

/** Create or replace @name. Readers, and a machine that lost power, see all of it or none.
 *  One writer at a time may publish a given name. */
int op_publish(int dir_fd, const char *name, const void *data, size_t size);

/** A new listing of @name, which may be ".". NULL with errno set on failure. */
DIR *op_list_directory(int dir_fd, const char *name);
