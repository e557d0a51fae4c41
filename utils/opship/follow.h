/* Follows a store's sealed slices, in all its sessions, beside the recorder and its upkeep. */
#pragma once

#include "utils/opship/batch.h"
#include "utils/opship/cursor.h"

struct followed {
	const char *path;
	int samples_fd;
	/* -1 if it cannot be opened. */
	int images_fd;
	/* Where the cursors and the fences are. */
	int state_fd;
};

#define FOLLOWED_NOTHING ((struct followed){ NULL, -1, -1, -1 })

/** Open the store at @path as its only follower. The caller closes it whatever the result. */
int followed_open(struct followed *store, const char *path, struct op_error *error);

void followed_close(struct followed *store);

/** Otherwise it has been removed, and the cursors with it. */
bool followed_is_there(const struct followed *store);

/** Fill the empty @batch with the oldest slices that @cursor has not taken, and take them without
 *  saving it. No roll-up will join them with others. What ended before the wall time @oldest is
 *  given up. Returns 1 if the cursor has moved, 0 if there is nothing new, or -errno; then the
 *  cursor has to be loaded again. */
int followed_next(const struct followed *store, struct cursor *cursor, uint64_t oldest,
		  struct batch *batch, struct op_warner warner, struct op_error *error);
