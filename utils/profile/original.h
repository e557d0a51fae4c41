/* Finds the very file that ran: its copy in images/, or else a file with the same content. */
#pragma once

#include "utils/profile/profile.h"

/** Open the file of @image, which is a file, a vDSO, or as for oprofile_original_open(). Returns a
 * descriptor or -errno. */
int original_open(const struct profile *profile, const struct odb_image *image,
		  struct op_error *error);

/** The @number-th place to look for the file that lay at @path, or NULL after the last. The result
 *  lives in @place. */
const char *original_place(const struct profile *profile, const char *path, size_t number,
			   struct op_buffer *place);

/** The origin of the file of @image, which was found at @path. */
struct op_binary_origin original_origin(const struct profile *profile,
					const struct odb_image *image, const char *path,
					struct op_warner warner);
