/* Tells where a report knows less of its samples than it might, in numbers that matter, and why. */
#pragma once

#include "utils/profile/names.h"

/** Of the frames that @namer has been asked about. @shows_places if the report has addresses,
 * source lines or inlined calls. */
void shortfall_explain(const struct profile *profile, const struct namer *namer, bool shows_places,
		       struct op_warner warner);
