/* Trees of directories, reached through descriptors and never through a symbolic link. */
#pragma once

#include "libop/base/buffer.h"
#include "libop/base/cursor.h"

/** Whether @path is absolute, has no "." or ".." in it, and is of a size that can be made. */
bool tree_can_hold(const char *path);

/** Open the directory below @top_fd that has such a @path in it, making what is missing if
 *  @creates. Returns a descriptor, or -errno: -ENOTDIR if something else is in the way. */
int tree_open_parent(int top_fd, const char *path, bool creates);

/** Whether @name is a regular file with exactly these @bytes. */
bool tree_file_equals(int dir_fd, const char *name, struct op_cursor bytes);

/** Whether tree_merge() can put all of @from_fd into @to_fd without a loss. Returns -EEXIST if
 *  something else is in the place of a file. After an error, @path has been continued up to it. */
int tree_check(int from_fd, int to_fd, struct op_buffer *path);

/** Move to @to_fd what it lacks, and the logs that have grown. Errors are the same. */
int tree_merge(int from_fd, int to_fd, struct op_buffer *path);

/** Remove @name and all below it. */
void tree_remove(int dir_fd, const char *name);
