/* Tells a report's reader when the recording itself may mislead, and what would fix that. */
#pragma once

#include "utils/profile/profile.h"

void profile_warn_about_quality(const struct profile *profile, struct op_warner warner);

/** Warn if two profiles whose ranges are apart have come to cover much of the same time. */
void profile_warn_about_overlap(const struct profile *old, const struct profile *new,
				struct op_warner warner);
