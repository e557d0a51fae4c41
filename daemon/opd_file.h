/* Decides which version of a file a mapping got.
 *
 * A mapping's record names an inode, but inodes are rewritten and reused. The file that we find
 * afterwards is the one that was mapped if it has not changed since the mapping was made. */
#pragma once

#include "daemon/opd_image.h"
#include "libop/base/worker.h"
#include "libop/perf/record.h"

struct opd_files {
	struct opd_images *images;
	uint64_t hash_seed;
	/* Looks where the kernel's caches have no answer. NULL if files are not to be looked at. */
	struct op_worker *finder;
};

/** The image for a record that maps a file; an unresolved one if its content cannot be told.
 *  Waits a second at most for a file system, and not again while that one hangs.
 *  NULL if memory is short. */
struct opd_image *opd_files_image(struct opd_files *files, const struct op_record *record);
