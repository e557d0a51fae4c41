/* The keys of --by that ask about details. */
#pragma once

#include "utils/profile/groups.h"

/** Ends with one that has no name. */
extern const struct group_key detail_keys[];

/** What to record for a trait of this enum odb_image_kind. */
const char *detail_key_needs(uint32_t trait);
