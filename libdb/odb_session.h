/* A session: a directory of slices, of live tables that will become slices, and of roll-ups that
 * were. Each slice has a sequence number, which its live tables share. Readers take no lock and may
 * race the writer. */
#pragma once

#include "libdb/odb_listing.h"
#include "libdb/odb_slice.h"
#include "libop/base/error.h"

struct odb_session {
	int dir_fd;
	/* For messages. */
	const char *path;
	/* Hears of every file that is damaged, unreadable or too new. */
	struct op_warner warner;
};

/** Borrows one slice's samples. Anything but 0 ends the reading. */
typedef int odb_slice_fn(void *context, const struct odb_samples *samples);

/** Pass on every slice, sealed or not, once and oldest first. Returns -ESTALE if slices were rolled
 *  up of which only some had been passed on: the caller then has to start over. */
int odb_session_read(const struct odb_session *session, odb_slice_fn *take, void *context);

struct odb_reader {
	/* Whether to read a slice, of which @info has the sequence numbers and the times. Little is
	 * read of the others, so damage in them can go unnoticed. NULL wants all. */
	bool (*wants)(void *context, const struct odb_info *info, bool is_rollup);
	odb_slice_fn *take;
	void *context;
	/* What to read of roll-ups. */
	enum odb_extent extent;
	/* If not NULL, is set before each take() to the file that the slice was listed as. */
	struct odb_entry *entry;
	/* Only files that start after this sequence number are looked at. */
	uint64_t after;
};

/** The same for a reader that picks. */
int odb_session_read_some(const struct odb_session *session, const struct odb_reader *reader);

/** Fill the empty @samples from a sealed @entry. Errors are those of odb_file_load() and
 *  odb_slice_decode(). */
int odb_session_load(int dir_fd, const struct odb_entry *entry, enum odb_extent extent,
		     struct odb_samples *samples, struct op_error *error);

/** The sequence numbers and times of a sealed @entry, from its name or its first bytes. Returns
 *  false unless they look sound. */
bool odb_session_peek(int dir_fd, const struct odb_entry *entry, struct odb_info *info);

/** The highest sequence number in use, or 0 if the session is empty. */
int odb_session_last_sequence(int dir_fd, uint64_t *ret);

/** Whether @name is that of a file that is still being written. */
bool odb_is_scratch(const char *name);

/** Whether the recorder may look for a session under this @name in samples/. */
bool odb_may_be_session(const char *name);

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
