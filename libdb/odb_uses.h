/* What is in images/, and who still needs it. It follows the current session from one pass of
 * upkeep to the next, so that no slice is read twice. */
#pragma once

#include "libdb/odb_history.h"
#include "libdb/odb_images.h"

struct odb_use {
	struct op_id id;
	/* On the disk, by enum odb_kept_kind. */
	uint64_t bytes[ODB_KEPT_KINDS];
	/* The last sequence number of the current session that may need it. */
	uint64_t sequence;
	/* Of a JIT's log, once it has been looked for. */
	struct op_id parent;
	bool has_parent;
	/* A saved session needs it, or may. */
	bool is_saved;
};

static inline uint64_t odb_use_bytes(const struct odb_use *use)
{
	uint64_t bytes = 0;

	for (size_t kind = 0; kind < ODB_KEPT_KINDS; kind++)
		bytes += use->bytes[kind];
	return bytes;
}

/** All zeros knows nothing yet. */
struct odb_uses {
	/* By id. */
	OP_ARRAY(struct odb_use) all;
	/* Of the files in images/ that are still being made. */
	uint64_t scratch_bytes;
	/* The current session has been read up to here. Before that, sequence numbers are unknown.
	 */
	bool is_traced;
	uint64_t traced;
	/* Of the saved sessions: what they need, their size, and a hash of their directories. */
	odb_ids saved;
	uint64_t saved_bytes;
	uint64_t saved_stamp;
	/* A session has files of a newer format, or ones that could not be read. */
	bool is_saved_in_doubt;
};

void odb_uses_free(struct odb_uses *uses);

/** Catch up with the files of images/ and with the saved sessions. The sequence number of a file
 *  that is new is @newest. @warner hears of sessions that cannot be read. */
int odb_uses_update(struct odb_uses *uses, int images_fd, int samples_fd, uint64_t newest,
		    struct op_warner warner);

/** Find out which slices of the current session need what.
 *  Unless this succeeds, nothing may be deleted for not being needed. */
int odb_uses_trace(struct odb_uses *uses, int images_fd, int dir_fd,
		   const struct odb_history *history);
