#include "daemon/opd_locate.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <linux/magic.h>
#include <linux/openat2.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <sys/vfs.h>

#include "libop/base/cleanup.h"
#include "libop/base/clock.h"
#include "libop/base/error.h"

static uint64_t nanoseconds(struct statx_timestamp time)
{
	return time.tv_sec < 0 ? 0 : (uint64_t)time.tv_sec * OP_SECOND + time.tv_nsec;
}

static unsigned long file_system_of(int fd)
{
	struct statfs system;

	return fstatfs(fd, &system) ? 0 : (unsigned long)system.f_type;
}

/* Returns @opened if it is the sighted file; otherwise closes it and returns -errno. */
static int check(int opened, const struct opd_sighting *sighting, bool may_wait,
		 struct opd_found *found)
{
	OP_AUTO(op_closep) int fd = opened;
	struct statx status;

	if (fd < 0 || statx(fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC,
			    STATX_BASIC_STATS | STATX_BTIME, &status))
		return op_errno();
	if (!S_ISREG(status.stx_mode) || status.stx_ino != sighting->inode)
		return -ESTALE;
	*found = (struct opd_found){
		.stamp = {
			.device = makedev(status.stx_dev_major, status.stx_dev_minor),
			.size = status.stx_size,
			.born = status.stx_mask & STATX_BTIME ? nanoseconds(status.stx_btime) : 0,
			.modified = nanoseconds(status.stx_mtime),
			.changed = nanoseconds(status.stx_ctime),
		},
		.is_unlinked = !status.stx_nlink,
	};
	if (found->stamp.device != sighting->device) {
		if (!may_wait)
			return -EAGAIN;

		/* These two show one device in mappings and another in stat(). */
		unsigned long type = file_system_of(fd);

		if (type != BTRFS_SUPER_MAGIC && type != OVERLAYFS_SUPER_MAGIC)
			return -ESTALE;
		found->has_lookalikes = type == BTRFS_SUPER_MAGIC;
	}
	return op_take_fd(&fd);
}

int opd_locate(const char *path, const struct opd_sighting *sighting, struct opd_found *found)
{
	char route[PATH_MAX + 32];

	snprintf(route, sizeof(route), "/proc/%u/map_files/%" PRIx64 "-%" PRIx64, sighting->pid,
		 sighting->start, sighting->end);

	int fd = check(open(route, O_PATH | O_CLOEXEC), sighting, true, found);

	if (fd >= 0)
		return fd;
	snprintf(route, sizeof(route), "/proc/%u/root%s", sighting->pid, path);
	fd = check(open(route, O_PATH | O_CLOEXEC), sighting, true, found);
	if (fd >= 0)
		return fd;
	fd = check(open(path, O_PATH | O_CLOEXEC), sighting, true, found);
	found->is_doubtful = fd >= 0 && found->has_lookalikes;
	return fd;
}

int opd_locate_cached(const char *path, const struct opd_sighting *sighting,
		      struct opd_found *found)
{
	struct open_how how = { .flags = O_PATH | O_CLOEXEC, .resolve = RESOLVE_CACHED };
	int fd = (int)syscall(SYS_openat2, AT_FDCWD, path, &how, sizeof(how));

	/* RESOLVE_CACHED came with Linux 5.12, and seccomp filters may not know the call. */
	if (fd < 0 && (errno == ENOSYS || errno == EINVAL || errno == EPERM))
		return -EAGAIN;
	return check(fd, sighting, false, found);
}

int opd_open_located(int path_fd)
{
	char route[32];

	snprintf(route, sizeof(route), "/proc/self/fd/%d", path_fd);

	int fd = open(route, O_RDONLY | O_CLOEXEC | O_NONBLOCK);

	return fd < 0 ? op_errno() : fd;
}
