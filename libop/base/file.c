#include "libop/base/file.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/openat2.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "libop/base/cleanup.h"

char *op_path_of(int fd)
{
	char link[32];

	snprintf(link, sizeof(link), "/proc/self/fd/%d", fd);
	return realpath(link, NULL);
}

int op_write_all(int fd, const void *data, size_t size)
{
	const char *next = data;

	while (size) {
		ssize_t written = write(fd, next, size);

		if (written < 0 && errno != EINTR)
			return op_errno();
		if (written > 0) {
			next += written;
			size -= (size_t)written;
		}
	}
	return 0;
}

int op_open_regular(int dir_fd, const char *name)
{
	struct stat status;

	/* Before as well as after, since merely opening a device can have an effect. */
	if (fstatat(dir_fd, name, &status, 0) < 0)
		return op_errno();
	if (!S_ISREG(status.st_mode))
		return -EINVAL;

	OP_AUTO(op_closep)
	int fd = openat(dir_fd, name, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);

	if (fd < 0 || fstat(fd, &status) < 0)
		return op_errno();
	return S_ISREG(status.st_mode) ? op_take_fd(&fd) : -EINVAL;
}

int op_open_resolving(int dir_fd, const char *path, int flags, uint64_t resolve)
{
	struct open_how how = { .flags = (unsigned)flags | O_CLOEXEC, .resolve = resolve };
	int attempts = 8;
	int fd;

	/* A rename or mount anywhere can spoil a confined lookup. */
	do
		fd = (int)syscall(SYS_openat2, dir_fd, path, &how, sizeof(how));
	while (fd < 0 && errno == EAGAIN && (resolve & RESOLVE_IN_ROOT) && --attempts);
	return fd;
}

int op_read_file(int dir_fd, const char *name, size_t limit, struct op_buffer *content)
{
	OP_AUTO(op_closep) int fd = op_open_regular(dir_fd, name);
	struct stat status;

	content->size = 0;
	if (fd < 0)
		return fd;
	if (fstat(fd, &status) < 0)
		return op_errno();
	if ((size_t)status.st_size > limit)
		return -EFBIG;

	/* Files in /proc claim to be empty, so the size is only a hint. */
	for (size_t step = (size_t)status.st_size + 4096;; step = 65536) {
		char *room = op_buffer_extend(content, step);

		if (!room)
			return -ENOMEM;

		ssize_t got = TEMP_FAILURE_RETRY(read(fd, room, step));

		content->size -= step - (got > 0 ? (size_t)got : 0);
		if (got <= 0)
			return got ? op_errno() : 0;
		if (content->size > limit)
			return -EFBIG;
	}
}

long op_read_sysctl(const char *path, long fallback)
{
	OP_AUTO(op_buffer_free) struct op_buffer text = { 0 };

	if (op_read_file(AT_FDCWD, path, 64, &text))
		return fallback;
	return strtol(op_buffer_text(&text), NULL, 10);
}

bool op_is_in_first_namespace(const char *kind)
{
	/* The kernel's constants. */
	uint64_t first = !strcmp(kind, "user")	? 0xeffffffdU
			 : !strcmp(kind, "pid") ? 0xeffffffcU
						: 0xeffffffbU;
	struct stat status;
	char path[32];

	snprintf(path, sizeof(path), "/proc/self/ns/%s", kind);
	return stat(path, &status) < 0 || status.st_ino == first;
}

int op_publish(int dir_fd, const char *name, const void *data, size_t size)
{
	char scratch[NAME_MAX + 1];

	snprintf(scratch, sizeof(scratch), OP_SCRATCH_PREFIX "%s", name);
	unlinkat(dir_fd, scratch, 0);

	OP_AUTO(op_closep)
	int fd = openat(dir_fd, scratch, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, OP_FILE_MODE);

	if (fd < 0)
		return op_errno();

	int err = op_write_all(fd, data, size);

	if (!err && (fsync(fd) < 0 || renameat(dir_fd, scratch, dir_fd, name) < 0))
		err = op_errno();
	if (err) {
		unlinkat(dir_fd, scratch, 0);
		return err;
	}
	return fsync(dir_fd) < 0 ? op_errno() : 0;
}

DIR *op_list_directory(int dir_fd, const char *name)
{
	int fd = openat(dir_fd, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	if (fd < 0)
		return NULL;

	DIR *dir = fdopendir(fd);

	if (!dir)
		close(fd);
	return dir;
}
