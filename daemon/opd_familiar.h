/* Files whose mappings need no early look, since they have been at their paths for long and will
 * be there a moment later too. Most of what a build or a script maps is such. One thread notes
 * them and another asks, without a lock. The set forgets; a wrong answer only delays a look. */
#pragma once

#include "libop/perf/order.h"

enum { OPD_FAMILIAR_SLOTS = 4096 };

/** All zeros is an empty set. */
struct opd_familiar {
	uint64_t slots[OPD_FAMILIAR_SLOTS];
};

void opd_familiar_note(struct opd_familiar *familiar, const struct op_mmap *mmap, bool is_familiar);

/** Whether all the side records in @chunk can wait for their turn. */
bool opd_familiar_covers(const struct opd_familiar *familiar, const struct op_layout *layout,
			 const struct op_chunk *chunk);
