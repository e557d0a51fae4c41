/* Finds the file of an image in one of OProfile's sessions, which know it only by its path and its
 * time of modification. */
#pragma once

#include "utils/profile/profile.h"

/** Where an archive has the module of a name, which has no path of its own. */
#define OPROFILE_MODULE_HOME "/lib/modules/%s.ko"

/** Open the file of @image, and put its path in @place. That is one with the recorded time if there
 *  is any; else the first of its name, with a warning. For ODB_KERNEL_NAME it is a list of symbols,
 *  and the running kernel's only if that recorded the session. Returns a descriptor or -errno. */
int oprofile_original_open(const struct profile *profile, const struct odb_image *image,
			   struct op_buffer *place, struct op_warner warner,
			   struct op_error *error);
