/* An archive that is being made. It grows in a scratch directory within its destination, and takes
 * its place only once it is whole and clashes with nothing there. A home is a path in the archive,
 * written as if that were /. */
#pragma once

#include "libdb/odb_store.h"
#include "libop/base/pool.h"
#include "libop/control/options.h"
#include "libop/symbols/binary.h"

#define ARCHIVE_SAMPLES OP_SERVICE_SESSION_DIR "/" ODB_SAMPLES_DIR
#define ARCHIVE_IMAGES OP_SERVICE_SESSION_DIR "/" ODB_IMAGES_DIR

/** Start with ARCHIVE_CLOSED. One that is not opened only lists what it is given. */
struct archive {
	const char *path;
	int dir_fd;
	int scratch_fd;
	/* The directories that had to be made on the way to it. */
	OP_ARRAY(char *) made;
	/* The files that it was made from, each once. */
	struct op_pool sources;
	OP_ARRAY(const char *) listed;
	/* The first failure to write. Nothing is written after it. */
	int failure;
	struct op_error error;
};

#define ARCHIVE_CLOSED ((struct archive){ .dir_fd = -1, .scratch_fd = -1 })

/** Make the directory @path if need be, and keep other writers out of it. */
int archive_open(struct archive *archive, const char *path, struct op_error *error);

/** Unless it was committed, this leaves the destination as it was. */
void archive_free(struct archive *archive);

/** Fail if the archive would be written into @directory, or in its place. */
int archive_keep_out_of(const struct archive *archive, const char *directory,
			struct op_error *error);

/** Forget all that was added. */
void archive_restart(struct archive *archive);

/** Note that the file at @path went into the archive. */
void archive_list(struct archive *archive, const char *path);

/** Put the bytes at each of the file's homes that is free, with the time of modification and the
 *  owner's permissions of the file at its path, if that is not NULL. Returns whether they are at
 *  one now. A home that would lie outside the archive is not free. */
bool archive_add(struct archive *archive, const struct op_companion *file);

/** The same with all of the file @fd. Returns 0, -EEXIST if no home is free, or the -errno of
 *  reading. */
int archive_copy(struct archive *archive, int fd, const char *home, const char *other_home);

/** Put it on the disk and in its place. Without a destination, this only tells of a failure. */
int archive_commit(struct archive *archive, struct op_error *error);
