/* Searching the directories of --image-path, with all that is below them. */
#pragma once

#include "utils/profile/profile.h"

/** Fill the image_files of the finished @profile. Returns 0 or -ENOMEM. */
int image_paths_search(struct profile *profile, struct op_warner warner);

/** Whether the file at @path may be that of the image @name: it has the same base name, or is the
 *  module of that name. */
bool image_paths_match(const char *path, const char *name);
