/* The files of one of OProfile's sessions. */
#pragma once

#include "libdb/odb_session.h"
#include "libop/base/pool.h"

/** All zeros is an empty one. Paths are relative to the session. */
struct odb_oprofile_listing {
	/* In the order of their bytes. */
	OP_ARRAY(const char *) paths;
	struct op_pool strings;
};

/** Whether the directory @dir_fd has samples in OProfile's layout. */
bool odb_oprofile_is_in(int dir_fd);

/** Add all files below the session's directory @top. What cannot be listed is told to its warner.
 *  Returns 0 or -ENOMEM. */
int odb_oprofile_list(const struct odb_session *session, const char *top,
		      struct odb_oprofile_listing *listing);

void odb_oprofile_listing_free(struct odb_oprofile_listing *listing);
