/* Upkeep holds the current session to its retention. Each pass deletes what is too old, rolls up
 * what has aged, and then sheds what it must: stacks, binaries, and last the oldest samples. Saved
 * sessions and what they need in images/ are neither touched nor counted.
 *
 * A pass may run beside the recorder and any number of readers, and may be killed at any point. */
#pragma once

#include <stdatomic.h>

#include "libdb/odb_fold.h"
#include "libdb/odb_uses.h"
#include "libop/base/retention.h"

/** Whoever writes to images/ does the deleting there. These return 0 or -errno. */
struct odb_curator {
	/* Delete the copy of a file, once its symbols are safe. */
	int (*shed)(void *context, struct op_id id);
	/* Delete all the files of an id, unless the recorder may yet write it into a slice. */
	int (*discard)(void *context, struct op_id id);
	void *context;
};

/** What had to go, from the least to the most that can. */
enum odb_shed { ODB_SHED_NOTHING, ODB_SHED_STACKS, ODB_SHED_BINARIES, ODB_SHED_TIME };

/** The store after a pass. */
struct odb_outlook {
	/* In bytes. The first two count against the limit, which is UINT64_MAX if there is none. */
	uint64_t samples;
	uint64_t images;
	uint64_t saved;
	uint64_t limit;
	/* The part of what is saved that is in images/. */
	uint64_t saved_images;
	/* The limit is not --max-disk, but what the disk has above its floor. */
	bool is_short_of_disk;
	/* When the oldest sample was taken, or 0. */
	uint64_t oldest;
	/* As odb_project() has it. */
	uint64_t projected;
	enum odb_shed shed;
};

/** What one pass works with. */
struct odb_chores {
	struct op_retention retention;
	/* Of the whole process, or 0. */
	uint64_t max_memory;
	int samples_fd;
	int images_fd;
	struct odb_session current;
	uint64_t wall_time;
	/* For how long that clock has been watched without a step. */
	uint64_t steady_for;
	/* Bytes to make room for, beyond the usual. */
	uint64_t needed;
	struct odb_outliner outliner;
	struct odb_curator curator;
	/* Ends the pass early, with -ECANCELED. May be NULL. */
	const atomic_bool *is_cancelled;
};

/** What passes remember. All zeros to begin with, and again if the session is replaced. */
struct odb_upkeep {
	struct odb_uses uses;
	/* The last sequence numbers of files that could not be read; each is warned of once. */
	OP_SET(uint64_t) unreadable;
	/* The limit from when the disk came near its floor, or 0. */
	uint64_t ceiling;
};

void odb_upkeep_free(struct odb_upkeep *upkeep);

/** Does what it can even if it fails, and leaves @outlook without a limit if that was too
 *  little to tell. */
int odb_upkeep_run(struct odb_upkeep *upkeep, const struct odb_chores *chores,
		   struct odb_outlook *outlook);

/** How long passes may be apart, unless the store grows fast. */
uint64_t odb_upkeep_interval(const struct op_retention *retention);
