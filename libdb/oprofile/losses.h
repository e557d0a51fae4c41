/* What OProfile's recorders left in a session's stats/. */
#pragma once

#include "libdb/odb_session.h"

/** Give the counters of @samples, which were read from @session, their statistics. OProfile does
 *  not tell whose samples it lost, so those count as the first's. Returns 0 or -ENOMEM. */
int odb_oprofile_count_losses(const struct odb_session *session, struct odb_samples *samples);
