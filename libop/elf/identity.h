/* A file's identity is a hash of its content: paths get reused, and build ids can be missing or
 * forged. */
#pragma once

#include <stddef.h>

#include "libop/base/hash.h"

#define OP_LARGEST_IMAGE (UINT64_C(8) << 30)

/** Hash the regular file @fd. Returns -EFBIG above OP_LARGEST_IMAGE, and -ESTALE if the file was
 *  written to meanwhile. */
int op_file_identity(int fd, uint64_t seed, struct op_id *ret);

/** Gets all that is hashed, in blocks that are aligned to a page. */
struct op_tee {
	/* Returns 0, or -errno to end the hashing. */
	int (*take)(void *context, const void *block, size_t size);
	void *context;
	/* A multiple of the page size. */
	size_t block_size;
};

int op_file_identity_tee(int fd, uint64_t seed, const struct op_tee *tee, struct op_id *ret);

/** A block that stays in the CPU's cache between the read and the hash. */
enum { OP_CACHED_BLOCK = 128 << 10 };
