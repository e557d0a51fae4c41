/* Has the parser list a file's functions, and saves them in images/ as ID.symbols. That is
 * read-only, unlike the kernel's, and has the readers that the file's copy has or would have. */
#pragma once

#include <sys/stat.h>

#include "libdb/odb_store.h"

struct opd_symbols_order {
	int images_fd;
	struct op_id id;
	/* Has the content of the id; or is -1, to save that there are no symbols. */
	int fd;
	/* Who else may read them, or ODB_NO_GROUP. */
	uint32_t group;
	/* Either may be NULL. An error from them ends the work. One is asked before the file grows
	 * from @size by @bytes, and the other before it gets its name. */
	int (*reserve)(void *context, uint64_t size, uint64_t bytes);
	int (*confirm)(void *context);
	void *context;
};

/** Returns when they are on the disk. A file that the parser can make nothing of has none, which is
 *  no error. Thread-safe. */
int opd_symbols_save(const struct opd_symbols_order *order);

/** The group that may read a file with this @status, or ODB_NO_GROUP. */
static inline uint32_t opd_symbols_group(const struct stat *status)
{
	return status->st_mode & S_IRGRP ? status->st_gid : ODB_NO_GROUP;
}

/** Let @group, which may be ODB_NO_GROUP, read the symbols of @id, and no other. */
int opd_symbols_share(int images_fd, struct op_id id, uint32_t group);
