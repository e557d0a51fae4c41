/* Adding one of OProfile's sessions to a profile. */
#pragma once

#include "libdb/odb_session.h"
#include "utils/profile/profile.h"

/** Add what the query chooses, and note the files that it came from. Returns 1, 0 if no file could
 *  be read, or -ENOMEM. */
int oprofile_load(struct profile *profile, const struct odb_session *session);
