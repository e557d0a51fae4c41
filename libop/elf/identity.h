/* A file's identity is a hash of its content: paths get reused, and build ids can be missing or
 * forged. */
#pragma once

#include "libop/base/hash.h"

#define OP_LARGEST_IMAGE (UINT64_C(8) << 30)

/** Hash the regular file @fd. Returns -EFBIG above OP_LARGEST_IMAGE, and -ESTALE if the file was
 *  written to meanwhile. */
int op_file_identity(int fd, uint64_t seed, struct op_id *ret);
