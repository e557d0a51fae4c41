/* The arithmetic of --max-disk: how much detail roll-ups can have, and how long history will last.
 */
#pragma once

#include "libdb/odb_history.h"
#include "libop/base/retention.h"

/** The length of the roll-ups into which slices are shed before their time. */
uint64_t odb_shedding_length(const struct op_retention *retention);

/** The size of a roll-up at which the whole of --keep fits, and that can be made within
 *  @max_memory, unless that is 0. */
size_t odb_rollup_size(const struct op_retention *retention, uint64_t max_memory, bool is_flat);

/** How much history @bytes will hold once all has been shed that can be, up to --keep. That is 0
 *  if there is too little of @history to tell, and UINT64_MAX if there is no end. */
uint64_t odb_project(const struct op_retention *retention, const struct odb_history *history,
		     uint64_t bytes);
