/* Puts into an archive what gives a profile's frames their names, lines and instructions. */
#pragma once

#include "utils/oparchive/archive.h"
#include "utils/profile/names.h"

/** Add the files and saved names of the images that have frames, and warn of those that are not to
 *  be had. Returns 0 or -ENOMEM. */
int binaries_add(struct archive *archive, const struct profile *profile, struct op_warner warner);

/** Ask of every frame all that a report can, so that the profile's tap hears of each file that it
 *  takes to answer. Returns 0 or -ENOMEM. */
int binaries_find_companions(const struct profile *profile, struct namer *namer);

/** Add one of those. */
void binaries_add_companion(struct archive *archive, const struct op_companion *file,
			    struct op_warner warner);
