/* Finds the very file that a process mapped. Its path is only a hint: it may be of another mount
 * namespace, or lead to something else by now. Thread-safe. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/** A file, and one mapping of it through which it may be reached. */
struct opd_sighting {
	dev_t device;
	uint64_t inode;
	uint32_t pid;
	uint64_t start;
	uint64_t end;
};

/** What tells a file's versions apart. The times are wall-clock times. */
struct opd_stamp {
	/* As stat() has it, which on btrfs tells the snapshots apart. */
	uint64_t device;
	uint64_t size;
	/* 0 if the file system does not say. */
	uint64_t born;
	uint64_t modified;
	uint64_t changed;
};

struct opd_found {
	struct opd_stamp stamp;
	/* The process still maps it, but it has no name any more. */
	bool is_unlinked;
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

/** Open for reading what opd_locate() found. */
int opd_open_located(int path_fd);
