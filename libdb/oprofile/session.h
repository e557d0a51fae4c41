/* The reader for OProfile's sessions, which it never writes to. A session becomes one set of
 * samples without times: flat samples are stacks of one frame, and calls are ODB_ARCS. A frame's
 * offset is OProfile's key, so a caller's is its return address. */
#pragma once

#include "libdb/oprofile/listing.h"

/** A file that was read. Numbers are those of the samples. */
struct odb_oprofile_part {
	/* Below the session. */
	const char *path;
	uint32_t counter;
	uint32_t context;
	/* For arcs, the callers'. */
	uint32_t image;
	/* In seconds: when that image had last been modified, or 0; and when the file was. */
	uint64_t image_modified;
	uint64_t written;
};

/** All zeros is an empty one. */
struct odb_oprofile_session {
	/* For the caller to set. Otherwise the unit mask goes first, as in OProfile's columns. */
	bool orders_events_by_name;
	struct odb_samples samples;
	OP_ARRAY(struct odb_oprofile_part) parts;
	struct odb_oprofile_listing listing;
};

/** Fill the empty @ret, which the caller frees whatever the result. A file that cannot be used is
 *  named to the warner and skipped. An anonymous image for whose process there is a file of JIT
 *  symbols is named by that file's path, and its offsets are addresses. Returns 0 or -ENOMEM. */
int odb_oprofile_read(const struct odb_session *session, struct odb_oprofile_session *ret);

void odb_oprofile_session_free(struct odb_oprofile_session *session);

static inline bool odb_oprofile_is_jit_file(const struct odb_image *image)
{
	return image->origin == ODB_FROM_OPROFILE && image->kind == ODB_IMAGE_ANON && !image->size;
}
