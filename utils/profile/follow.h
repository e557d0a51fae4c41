/* Follows a recording, and passes on each sample once: as soon as it is in a live table, and not
 * again when that has become a slice. */
#pragma once

#include "libdb/odb_session.h"
#include "libop/base/clock.h"
#include "utils/profile/profile.h"

/** A recorder that is sampling adds to its tables well within this time. */
#define FOLLOW_SILENCE (3 * OP_SECOND)

/** A store's current session, held open so that its end can still be read after --save. */
struct follow_dir {
	/* The session directory. */
	const char *store;
	/* -1 until it is opened. */
	int fd;
};

/** Open a directory within the session directory. Returns a descriptor or -errno. */
int follow_dir_open(const struct follow_dir *dir, const char *name);

/** Move on to the directory that is now the current session. Returns 1 if that is another, 0 if
 *  not, or -errno if none has been found yet. */
int follow_dir_renew(struct follow_dir *dir, struct op_error *error);

/** How far a follower has come. All zeros is before the first slice. */
struct follow_mark {
	struct {
		/* The session's directory. */
		uint64_t inode;
		/* All slices up to this one are behind it. */
		uint64_t sequence;
		/* The wall time up to which it has seen a recording. */
		uint64_t wall_end;
	} at;
	/* What has been passed on of later slices: of each counter, and of each of its stacks. */
	OP_ARRAY(struct follow_counter) counters;
	OP_SET(uint64_t) keys;
	OP_ARRAY(struct follow_seen) seen;
};

struct follower {
	struct follow_dir dir;
	struct follow_mark mark;
	struct op_warner warner;
};

/** Start before the slices that are still open. Free @follower whatever the result. */
int follower_open(struct follower *follower, const char *session_dir, struct op_warner warner,
		  struct op_error *error);

void follower_free(struct follower *follower);

/** Pass on what is new of each slice, with the times and statistics of that part, and without its
 *  arcs, calls and details. Samples in a file that has no id yet are held back for a moment. A
 * @take of NULL skips all. Returns 0 or -errno. */
int follower_read(struct follower *follower, odb_slice_fn *take, void *context,
		  struct op_error *error);

/** Whether the last reading found a recorder at work. */
bool follower_is_live(const struct follower *follower);

/** Let @profile name what the follower reads. */
int follower_lend_images(const struct follower *follower, struct profile *profile);

/* For another process of this program to go on from the same place. */

void follower_save(const struct follower *follower, struct op_buffer *out);

/** Returns false, and changes nothing, unless @saved is whole and of the same session. */
bool follower_restore(struct follower *follower, struct op_cursor saved);
