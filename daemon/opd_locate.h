/* Finds the very file that a process mapped. Its path is only a hint: it may be of another mount
 * namespace, or lead to something else by now. Thread-safe. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "libop/perf/record.h"

/** A file, and one mapping of it through which it may be reached. */
struct opd_sighting {
	dev_t device;
	uint64_t inode;
	uint32_t pid;
	/* Another task that probably sees the same files, or 0. */
	uint32_t relative;
	uint64_t start;
	uint64_t end;
	uint64_t offset;
};

struct opd_sighting opd_sighting_of(const struct op_record *record);

/** Copy the name of a mapping without the kernel's mark for a deleted file, if it has that. */
bool opd_mapped_path(const char *name, char path[PATH_MAX]);

/** What tells a file's versions apart. The times are wall-clock times. */
struct opd_stamp {
	/* As stat() has it, which on btrfs tells the snapshots apart. */
	uint64_t device;
	uint64_t size;
	/* 0 if the file system does not say. */
	uint64_t born;
	uint64_t modified;
	uint64_t changed;
	uint32_t links;
	uint32_t owner;
};

struct opd_found {
	struct opd_stamp stamp;
	/* It is the process's program, which the kernel lets nobody write to. */
	bool is_running;
	/* Files in other snapshots have the sighting's device and inode too... */
	bool has_lookalikes;
	/* ...and since it was not reached through the process, this may be one of them. */
	bool is_doubtful;
};

/** Returns an O_PATH descriptor of a regular file, or -errno. May wait for a file system. */
int opd_locate(const char *path, const struct opd_sighting *sighting, struct opd_found *found);

/** The same by the path alone, from the kernel's caches. -EAGAIN if only waiting would tell. */
int opd_locate_cached(const char *path, const struct opd_sighting *sighting,
		      struct opd_found *found);

/** Stamp the file behind any descriptor, from the kernel's caches. -EINVAL unless it is regular. */
int opd_stamp_file(int fd, struct opd_stamp *stamp, uint64_t *inode);

/** Open for reading what an O_PATH descriptor leads to. */
int opd_open_located(int path_fd);

/** A hash of both ends of the file, where its build id and its symbols are. 0 if it cannot be read,
 *  or if that takes the disk and @may_wait is false. */
uint64_t opd_fingerprint(int path_fd, uint64_t size, bool may_wait);

/** Fill in and return the @path that @fd has now; "" if there is no telling. */
const char *opd_path_of(int fd, char path[PATH_MAX]);

/** Whether the file that @path_fd leads to has been moved away from @path. */
bool opd_has_moved(int path_fd, const char *path);

/** Trade @path_fd, if we may, for a descriptor that does not make umount fail. */
int opd_unpin_mount(int path_fd);

/** By how much a file's times can lag. */
uint64_t opd_file_time_slack(void);

/** A file's wall-clock time on our clock. One in the future shows a skewed clock, and is 0. */
uint64_t opd_file_time(uint64_t wall_time);
