#include "daemon/opd_locate.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <linux/magic.h>
#include <linux/openat2.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/uio.h>
#include <sys/vfs.h>
#include <xxhash.h>

#include "daemon/opd_procfs.h"
#include "libop/base/cleanup.h"
#include "libop/base/clock.h"
#include "libop/base/file.h"
#include "libop/base/text.h"

#define DELETED_SUFFIX " (deleted)"

enum { MOST_DESCRIPTORS_SEARCHED = 4096, END_SIZE = 16 << 10 };

/* How a file was reached, which says how far it can be trusted. */
enum route {
	THROUGH_MAPPING,
	/* The process has it open, perhaps for another purpose. */
	THROUGH_PROCESS,
	THROUGH_ITS_ROOT,
	THROUGH_OTHER_ROOT,
	FROM_CACHE,
};

struct search {
	const char *path;
	const struct opd_sighting *sighting;
	struct opd_found *found;
};

struct opd_sighting opd_sighting_of(const struct op_record *record)
{
	return (struct opd_sighting){
		.device = makedev(record->mmap.major, record->mmap.minor),
		.inode = record->mmap.inode,
		.pid = record->pid,
		.relative = record->tid == record->pid ? 0 : record->tid,
		.start = record->mmap.start,
		.end = record->mmap.start + record->mmap.size,
		.offset = record->mmap.offset,
	};
}

bool opd_mapped_path(const char *name, char path[PATH_MAX])
{
	size_t length = strnlen(name, PATH_MAX - 1);
	size_t suffix = strlen(DELETED_SUFFIX);
	bool is_deleted = length > suffix && !strcmp(name + length - suffix, DELETED_SUFFIX);

	op_text_fill(path, length + 1 - (is_deleted ? suffix : 0), name);
	return is_deleted;
}

static uint64_t nanoseconds(struct statx_timestamp time)
{
	return time.tv_sec < 0 ? 0 : (uint64_t)time.tv_sec * OP_SECOND + time.tv_nsec;
}

int opd_stamp_file(int fd, struct opd_stamp *stamp, uint64_t *inode)
{
	struct statx status;

	if (statx(fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_BASIC_STATS | STATX_BTIME,
		  &status))
		return op_errno();
	*inode = status.stx_ino;
	*stamp = (struct opd_stamp){
		.device = makedev(status.stx_dev_major, status.stx_dev_minor),
		.size = status.stx_size,
		.born = status.stx_mask & STATX_BTIME ? nanoseconds(status.stx_btime) : 0,
		.modified = nanoseconds(status.stx_mtime),
		.changed = nanoseconds(status.stx_ctime),
		.links = status.stx_nlink,
		.owner = status.stx_uid,
	};
	return S_ISREG(status.stx_mode) ? 0 : -EINVAL;
}

static unsigned long file_system_of(int fd)
{
	struct statfs system;

	return fstatfs(fd, &system) ? 0 : (unsigned long)system.f_type;
}

/* The first mapping of the sighted file in process @pid, at @start unless that is 0. */
static bool find_mapping(uint32_t pid, const struct opd_sighting *sighting, uint64_t start,
			 struct op_mmap *mmap)
{
	OP_AUTO(op_buffer_free) struct op_buffer maps = { 0 };
	char *text = opd_procfs_read(pid, "maps", &maps);

	for (char *line; (line = strsep(&text, "\n"));)
		if (opd_procfs_mapping(line, mmap) && (!start || mmap->start == start) &&
		    mmap->inode == sighting->inode &&
		    makedev(mmap->major, mmap->minor) == sighting->device)
			return true;
	return false;
}

/* Anyone can make a file with a chosen inode number, so the device has to be right as well. Where
 * stat() shows another than mappings do, we map the file to see. Nothing of it is read. */
static bool maps_as_sighted(int path_fd, const struct opd_sighting *sighting)
{
	OP_AUTO(op_closep) int fd = opd_open_located(path_fd);
	void *page = fd < 0 ? MAP_FAILED : mmap(NULL, 1, PROT_NONE, MAP_PRIVATE, fd, 0);
	struct op_mmap own;

	if (page == MAP_FAILED)
		return false;

	bool is_same = find_mapping((uint32_t)getpid(), sighting, (uintptr_t)page, &own);

	munmap(page, 1);
	return is_same;
}

/* Returns @opened if it is the sighted file; otherwise closes it and returns -errno. */
static int check(const struct search *search, int opened, enum route route)
{
	OP_AUTO(op_closep) int fd = opened;
	struct opd_found *found = search->found;
	uint64_t inode;

	if (fd < 0)
		return op_errno();
	*found = (struct opd_found){ 0 };
	if (opd_stamp_file(fd, &found->stamp, &inode) || inode != search->sighting->inode)
		return -ESTALE;
	if (found->stamp.device == search->sighting->device)
		return op_take_fd(&fd);
	if (route == FROM_CACHE)
		return -EAGAIN;

	/* These two show one device in mappings and another in stat(). */
	unsigned long type = file_system_of(fd);

	if ((type != BTRFS_SUPER_MAGIC && type != OVERLAYFS_SUPER_MAGIC) ||
	    (route == THROUGH_PROCESS && opd_has_moved(fd, search->path)) ||
	    (route != THROUGH_MAPPING && !maps_as_sighted(fd, search->sighting)))
		return -ESTALE;
	found->has_lookalikes = type == BTRFS_SUPER_MAGIC;
	found->is_doubtful = found->has_lookalikes && route == THROUGH_OTHER_ROOT;
	return op_take_fd(&fd);
}

static int as_program(const struct search *search)
{
	int fd = check(search, opd_procfs_open(search->sighting->pid, "exe", O_PATH),
		       THROUGH_PROCESS);

	search->found->is_running = fd >= 0;
	return fd;
}

static int through_range(const struct search *search, uint32_t task, uint64_t start, uint64_t end)
{
	char name[64];

	snprintf(name, sizeof(name), "map_files/%" PRIx64 "-%" PRIx64, start, end);
	return check(search, opd_procfs_open(task, name, O_PATH), THROUGH_MAPPING);
}

static int through_mapping(const struct search *search)
{
	const struct opd_sighting *sighting = search->sighting;

	return through_range(search, sighting->pid, sighting->start, sighting->end);
}

/* The kernel's path has no links in it, so one that has been put there leads astray. */
static int under_root(const struct search *search, uint32_t task, enum route route)
{
	OP_AUTO(op_closep) int root_fd = opd_procfs_open(task, "root", O_PATH | O_DIRECTORY);

	if (root_fd < 0)
		return -ESRCH;
	return check(search,
		     op_open_resolving(root_fd, search->path, O_PATH,
				       RESOLVE_IN_ROOT | RESOLVE_NO_SYMLINKS),
		     route);
}

static int under_its_root(const struct search *search)
{
	return under_root(search, search->sighting->pid, THROUGH_ITS_ROOT);
}

static int under_relatives_root(const struct search *search)
{
	return under_root(search, search->sighting->relative, THROUGH_OTHER_ROOT);
}

static int under_our_root(const struct search *search)
{
	return under_root(search, (uint32_t)getpid(), THROUGH_OTHER_ROOT);
}

/* The mapping may have been split or moved, and a main thread that has left shows none. */
static int through_any_mapping(const struct search *search)
{
	const uint32_t tasks[] = { search->sighting->pid, search->sighting->relative };
	struct op_mmap mmap;

	for (size_t i = 0; i < OP_COUNT_OF(tasks); i++) {
		if (!find_mapping(tasks[i], search->sighting, 0, &mmap))
			continue;

		int fd = through_range(search, tasks[i], mmap.start, mmap.start + mmap.size);

		search->found->is_doubtful = search->found->has_lookalikes;
		return fd;
	}
	return -ENOENT;
}

/* The only way to a memfd without privileges. */
static int through_descriptor(const struct search *search)
{
	OP_AUTO(op_closep) int fds = opd_procfs_open(search->sighting->pid, "fd", O_PATH);
	OP_AUTO(op_closedirp) DIR *dir = fds < 0 || !geteuid() ? NULL : op_list_directory(fds, ".");
	const struct dirent *entry;
	int fd = -ENOENT;

	for (size_t i = 0; dir && fd < 0 && i < MOST_DESCRIPTORS_SEARCHED && (entry = readdir(dir));
	     i++)
		fd = check(search, openat(fds, entry->d_name, O_PATH | O_CLOEXEC), THROUGH_PROCESS);
	return fd;
}

int opd_locate(const char *path, const struct opd_sighting *sighting, struct opd_found *found)
{
	static int (*const ways[])(const struct search *search) = {
		as_program,	through_mapping,     under_its_root,	 under_relatives_root,
		under_our_root, through_any_mapping, through_descriptor,
	};

	*found = (struct opd_found){ 0 };
	for (size_t i = 0; i < OP_COUNT_OF(ways); i++) {
		int fd = ways[i](&(struct search){ path, sighting, found });

		if (fd >= 0)
			return fd;
	}
	return -ENOENT;
}

int opd_locate_cached(const char *path, const struct opd_sighting *sighting,
		      struct opd_found *found)
{
	int fd = op_open_resolving(AT_FDCWD, path, O_PATH, RESOLVE_CACHED | RESOLVE_NO_SYMLINKS);

	/* RESOLVE_CACHED came with Linux 5.12. */
	if (fd < 0 && (errno == ENOSYS || errno == EINVAL || errno == EPERM))
		return -EAGAIN;
	return check(&(struct search){ path, sighting, found }, fd, FROM_CACHE);
}

struct own_link {
	char path[32];
};

static struct own_link link_to(int fd)
{
	struct own_link link;

	snprintf(link.path, sizeof(link.path), "/proc/self/fd/%d", fd);
	return link;
}

int opd_open_located(int path_fd)
{
	int fd = open(link_to(path_fd).path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);

	return fd < 0 ? op_errno() : fd;
}

static bool read_end(int fd, struct iovec into, uint64_t offset, bool may_wait)
{
	ssize_t got = preadv2(fd, &into, 1, (off_t)offset, may_wait ? 0 : RWF_NOWAIT);

	if (got < 0 && errno == EOPNOTSUPP)
		got = preadv2(fd, &into, 1, (off_t)offset, 0);
	return got == (ssize_t)into.iov_len;
}

uint64_t opd_fingerprint(int path_fd, uint64_t size, bool may_wait)
{
	OP_AUTO(op_closep) int fd = opd_open_located(path_fd);
	char ends[2 * END_SIZE];
	size_t length = MIN(size, END_SIZE);

	if (!read_end(fd, (struct iovec){ ends, length }, 0, may_wait) ||
	    !read_end(fd, (struct iovec){ ends + length, length }, size - length, may_wait))
		return 0;
	return XXH3_64bits(ends, 2 * length) | 1;
}

const char *opd_path_of(int fd, char path[PATH_MAX])
{
	ssize_t length = readlink(link_to(fd).path, path, PATH_MAX - 1);

	path[MAX(length, 0)] = '\0';
	return path;
}

bool opd_has_moved(int path_fd, const char *path)
{
	char now[PATH_MAX];

	/* A file of another root, or of a mount that we cloned, shows under another prefix. */
	if (strlen(opd_path_of(path_fd, now)) <= 1)
		return false;

	size_t common = MIN(strlen(now), strlen(path));

	return strcmp(now + strlen(now) - common, path + strlen(path) - common) != 0;
}

int opd_unpin_mount(int path_fd)
{
	int fd = open_tree(path_fd, "", AT_EMPTY_PATH | OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC);

	if (fd < 0)
		return path_fd;
	close(path_fd);
	return fd;
}

uint64_t opd_file_time_slack(void)
{
	struct timespec resolution = { 0 };

	clock_getres(CLOCK_REALTIME_COARSE, &resolution);
	return op_from_timespec(resolution);
}

uint64_t opd_file_time(uint64_t wall_time)
{
	uint64_t offset = op_clock_offset(CLOCK_REALTIME);

	return wall_time < offset || wall_time - offset > op_now() ? 0 : wall_time - offset;
}
