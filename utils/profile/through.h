/* Choosing samples by the functions that their stacks go through. */
#pragma once

#include "utils/profile/filter.h"

/** Keep the samples of the finished @profile whose stacks have one of the included functions, if
 *  any are given, and none of the excluded. Inlined calls count. A stack is judged by the frames
 *  that it has, with a warning if missing ones could matter. Fails if nothing is left. */
int through_apply(const struct symbol_filter *filter, struct profile *profile, struct namer *namer,
		  struct op_warner warner, struct op_error *error);
