/* How far one destination has come, and the requests that it has yet to take.
 *
 * Requests are kept on the disk before they are sent, so a resend is the very same bytes, whatever
 * has become of their slices in the meantime. */
#pragma once

#include "libdb/odb_model.h"
#include "libop/base/array.h"
#include "libop/base/buffer.h"
#include "libop/base/cursor.h"

/** Slices that follow each other. A store that was restored uses numbers again, but not times. */
struct cursor_run {
	uint64_t first;
	uint64_t last;
	/* Both 0 if they are not known. */
	uint64_t wall_start;
	uint64_t wall_end;
};

struct cursor_progress {
	/* The last slice that was taken from the current session. */
	uint64_t fence;
	/* Slices that were lost since the last one that was taken. */
	uint64_t missed;
	/* The bytes of the outbox that are still to be sent, which are its last. */
	uint64_t unsent;
	/* The first of those requests may have arrived. */
	uint64_t is_in_doubt;
};

/** Set the first two members and zero the rest. */
struct cursor {
	int dir_fd;
	/* The destination's, and so that of its files. */
	const char *name;
	struct cursor_progress progress;
	/* What has been taken: sent, put in the outbox or given up. */
	OP_ARRAY(struct cursor_run) taken;
	struct op_buffer outbox;
};

void cursor_free(struct cursor *cursor);

/** Replace the cursor with what was last saved, if anything. */
int cursor_load(struct cursor *cursor, struct op_error *error);

int cursor_save(const struct cursor *cursor, struct op_error *error);

/** Save a new outbox, none of which has been sent, and then the cursor. */
int cursor_commit(struct cursor *cursor, struct op_error *error);

enum cursor_verdict { CURSOR_NEW, CURSOR_TAKEN, CURSOR_TAKEN_IN_PART };

enum cursor_verdict cursor_judge(const struct cursor *cursor, struct cursor_run slices);

/** How many numbers lie between the slices that were taken last and @next, and never were. */
uint64_t cursor_gap(const struct cursor *cursor, struct cursor_run next);

/** Returns 0 or -ENOMEM. */
int cursor_take(struct cursor *cursor, struct cursor_run slices);

/** One request. */
struct parcel {
	/* The destination's own note. */
	uint64_t tag;
	struct op_cursor body;
};

void cursor_add_parcel(struct cursor *cursor, struct parcel parcel);

/** The first that is unsent; and in *rest, what progress.unsent is without it. */
struct parcel cursor_next_parcel(const struct cursor *cursor, uint64_t *rest);
