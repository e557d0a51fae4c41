#include "utils/oparchive/tree.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>

#include "libop/base/cleanup.h"
#include "libop/base/file.h"
#include "libop/symbols/object.h"

/* A walk holds three descriptors for each level. */
enum { MOST_LEVELS = 256 };

static bool is_dots(const char *name, size_t length)
{
	return length <= 2 && !strncmp(name, "..", length);
}

bool tree_can_hold(const char *path)
{
	size_t levels = 0;

	if (*path != '/' || strlen(path) >= PATH_MAX)
		return false;
	for (size_t length; *path; path += 1 + length) {
		length = strcspn(path + 1, "/");
		if (!length && path[1])
			continue;
		if (is_dots(path + 1, length) || length > NAME_MAX || ++levels > MOST_LEVELS)
			return false;
	}
	return true;
}

static int open_below(int dir_fd, const char *name)
{
	int fd = openat(dir_fd, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);

	return fd < 0 ? op_errno() : fd;
}

int tree_open_parent(int top_fd, const char *path, bool creates)
{
	OP_AUTO(op_freep) char *copy = strndup(path, (size_t)(strrchr(path, '/') - path));
	OP_AUTO(op_closep) int fd = copy ? open_below(top_fd, ".") : -ENOMEM;
	char *rest = copy;

	for (const char *name; fd >= 0 && (name = strsep(&rest, "/"));) {
		if (!*name)
			continue;
		if (creates && mkdirat(fd, name, S_IRWXU) < 0 && errno != EEXIST)
			return op_errno();

		int next = open_below(fd, name);

		close(fd);
		fd = next;
	}
	return op_take_fd(&fd);
}

/* The bytes are marked as failed unless it is a regular file that can be read. */
static struct op_cursor map_file(int dir_fd, const char *name)
{
	struct op_cursor bytes = { 0 };
	struct stat status;

	if (fstatat(dir_fd, name, &status, AT_SYMLINK_NOFOLLOW) < 0 || !S_ISREG(status.st_mode))
		return (struct op_cursor){ .failed = true };

	OP_AUTO(op_closep) int fd = op_open_regular(dir_fd, name);

	if (fd < 0 || (status.st_size && op_map_whole_file(fd, &bytes)))
		bytes.failed = true;
	return bytes;
}

static bool starts_with(struct op_cursor whole, struct op_cursor start)
{
	return !whole.failed && !start.failed && whole.left >= start.left &&
	       (!start.left || !memcmp(whole.next, start.next, start.left));
}

bool tree_file_equals(int dir_fd, const char *name, struct op_cursor bytes)
{
	OP_AUTO(op_unmap_whole_file) struct op_cursor there = map_file(dir_fd, name);

	return there.left == bytes.left && starts_with(there, bytes);
}

struct merge {
	struct op_buffer *path;
	/* Otherwise it only looks. */
	bool moves;
};

static int merge_file(const struct merge *merge, int from_fd, int to_fd, const char *name)
{
	OP_AUTO(op_unmap_whole_file) struct op_cursor new = map_file(from_fd, name);
	OP_AUTO(op_unmap_whole_file) struct op_cursor old = map_file(to_fd, name);
	bool is_log = !fnmatch("*.log", name, 0) || !fnmatch("*.jit", name, 0);

	if (new.left <= old.left)
		return (is_log || new.left == old.left) && starts_with(old, new) ? 0 : -EEXIST;
	if (!is_log || !starts_with(new, old))
		return -EEXIST;
	return merge->moves && renameat(from_fd, name, to_fd, name) < 0 ? op_errno() : 0;
}

static int merge_directory(const struct merge *merge, int from_fd, int to_fd);

/* NOLINTNEXTLINE(misc-no-recursion) */
static int merge_entry(const struct merge *merge, int from_fd, int to_fd, const char *name)
{
	struct stat status;

	if (fstatat(to_fd, name, &status, AT_SYMLINK_NOFOLLOW) < 0)
		return errno != ENOENT || (merge->moves && renameat(from_fd, name, to_fd, name) < 0)
			       ? op_errno()
			       : 0;
	if (!S_ISDIR(status.st_mode))
		return merge_file(merge, from_fd, to_fd, name);

	OP_AUTO(op_closep) int from_below = open_below(from_fd, name);
	OP_AUTO(op_closep) int to_below = open_below(to_fd, name);

	if (from_below < 0)
		return from_below == -ENOTDIR ? -EEXIST : from_below;
	return to_below < 0 ? to_below : merge_directory(merge, from_below, to_below);
}

/* NOLINTNEXTLINE(misc-no-recursion) */
static int merge_directory(const struct merge *merge, int from_fd, int to_fd)
{
	OP_AUTO(op_closedirp) DIR *dir = op_list_directory(from_fd, ".");
	size_t length = merge->path->size;

	if (!dir)
		return op_errno();
	for (const struct dirent *entry; (errno = 0, entry = readdir(dir));) {
		if (is_dots(entry->d_name, strlen(entry->d_name)))
			continue;
		op_buffer_printf(merge->path, "/%s", entry->d_name);

		int err = merge_entry(merge, from_fd, to_fd, entry->d_name);

		if (err)
			return err;
		merge->path->size = length;
	}
	return -errno;
}

int tree_check(int from_fd, int to_fd, struct op_buffer *path)
{
	return merge_directory(&(struct merge){ path, false }, from_fd, to_fd);
}

int tree_merge(int from_fd, int to_fd, struct op_buffer *path)
{
	return merge_directory(&(struct merge){ path, true }, from_fd, to_fd);
}

/* NOLINTNEXTLINE(misc-no-recursion) */
void tree_remove(int dir_fd, const char *name)
{
	OP_AUTO(op_closep) int fd = open_below(dir_fd, name);
	OP_AUTO(op_closedirp) DIR *dir = fd < 0 ? NULL : op_list_directory(fd, ".");

	for (const struct dirent *entry; dir && (entry = readdir(dir));)
		if (!is_dots(entry->d_name, strlen(entry->d_name)))
			tree_remove(fd, entry->d_name);
	unlinkat(dir_fd, name, fd < 0 ? 0 : AT_REMOVEDIR);
}
