#include "utils/opannotate/output_dir.h"

#include <fcntl.h>

#include "libop/base/cleanup.h"
#include "libop/base/file.h"
#include "utils/opannotate/listing.h"
#include "utils/profile/path.h"

/* A listing ends with its heading, which has a line for each column. */
enum { LONGEST_HEADING = 1 << 20 };

/* Go down @path from the directory *fd, creating what is missing. Cuts up @path. */
static int descend(int *fd, char *path, int flags)
{
	for (const char *name; (name = strsep(&path, "/"));) {
		if (!*name)
			continue;

		int made = mkdirat(*fd, name, OP_DIRECTORY_MODE) < 0 ? op_errno() : 0;
		int next = openat(*fd, name, O_PATH | O_DIRECTORY | O_CLOEXEC | flags);

		if (next < 0)
			return made && made != -EEXIST ? made : op_errno();
		close(*fd);
		*fd = next;
	}
	return 0;
}

int output_dir_open(const char *path)
{
	OP_AUTO(op_freep) char *copy = strdup(path);
	OP_AUTO(op_closep)
	int fd = open(*path == '/' ? "/" : ".", O_PATH | O_DIRECTORY | O_CLOEXEC);
	int err = fd < 0 ? op_errno() : !copy ? -ENOMEM : !*path ? -ENOENT : descend(&fd, copy, 0);

	return err ? err : op_take_fd(&fd);
}

static bool is_listing(int dir_fd, const char *name, off_t size)
{
	OP_AUTO(op_closep) int fd = op_open_regular(dir_fd, name);
	OP_AUTO(op_freep) char *end = malloc(LONGEST_HEADING);
	off_t from = size > LONGEST_HEADING ? size - LONGEST_HEADING : 0;
	ssize_t got = fd >= 0 && end ? pread(fd, end, LONGEST_HEADING, from) : 0;

	return got > 0 && memmem(end, (size_t)got, LISTING_SIGNATURE, strlen(LISTING_SIGNATURE));
}

static int make_room(int dir_fd, const char *name, const struct source *source)
{
	struct stat status;

	if (fstatat(dir_fd, name, &status, AT_SYMLINK_NOFOLLOW) < 0)
		return errno == ENOENT ? 0 : op_errno();
	if (!S_ISREG(status.st_mode) || op_is_same_file(&status, &source->status) ||
	    !is_listing(dir_fd, name, status.st_size))
		return -EEXIST;
	/* Rather than write into it, since it may have further names. */
	return unlinkat(dir_fd, name, 0) < 0 ? op_errno() : 0;
}

int output_dir_create(int dir_fd, const struct source *source, FILE **ret)
{
	OP_AUTO(op_freep) char *path = path_tidy(source->path);
	OP_AUTO(op_closep) int parent = fcntl(dir_fd, F_DUPFD_CLOEXEC, 0);

	if (!path || parent < 0)
		return path ? op_errno() : -ENOMEM;

	char *slash = strrchr(path, '/');
	const char *name = slash ? slash + 1 : path;

	if (slash)
		*slash = '\0';

	int err = slash ? descend(&parent, path, O_NOFOLLOW) : 0;

	if (!err)
		err = make_room(parent, name, source);
	if (err)
		return err;

	OP_AUTO(op_closep)
	int fd = openat(parent, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, OP_FILE_MODE);

	if (fd < 0 || !(*ret = fdopen(fd, "w")))
		return op_errno();
	op_take_fd(&fd);
	return 0;
}
