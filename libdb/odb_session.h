/* A session: a directory of slices, and of live tables that will become slices. Each slice has a
 * sequence number, which its live tables share. Readers take no lock and may race the writer. */
#pragma once

#include "libdb/odb_samples.h"
#include "libop/base/error.h"

struct odb_session {
	int dir_fd;
	/* For messages. */
	const char *path;
	/* Hears of every file that is damaged, unreadable or too new. */
	struct op_warner warner;
};

struct odb_name {
	char text[64];
};

struct odb_name odb_live_name(uint64_t sequence, uint32_t counter);
struct odb_name odb_slice_name(uint64_t first_sequence, uint64_t last_sequence);

/** Borrows one slice's samples. Anything but 0 ends the reading. */
typedef int odb_slice_fn(void *context, const struct odb_samples *samples);

/** Pass on every slice, sealed or not, once and oldest first. */
int odb_session_read(const struct odb_session *session, odb_slice_fn *take, void *context);

/** Whether to read the slice of @info. */
typedef bool odb_wanted_fn(void *context, const struct odb_info *info);

/** The same for those that are @wanted. Little is read of the others, so damage in them can go
 *  unnoticed. */
int odb_session_read_some(const struct odb_session *session, odb_wanted_fn *wanted,
			  odb_slice_fn *take, void *context);

/** The highest sequence number in use, or 0 if the session is empty. */
int odb_session_last_sequence(int dir_fd, uint64_t *ret);

/* The rest is for whoever holds the store's lock. */

/** Turn the live tables of @sequence into a slice. On failure they stay, and can still be read.
 *  A damaged table gives what it can and is kept with ".damaged" after its name. */
int odb_session_seal(const struct odb_session *session, uint64_t sequence);

/** Seal whatever a writer that died has left. Returns the number of slices made, or -errno. */
int odb_session_recover(const struct odb_session *session);

/** Delete the files in any directory that were being written when a writer died. */
int odb_remove_scratch(int dir_fd);

/** Delete the session's files, and no others. */
int odb_session_clear(int dir_fd);
