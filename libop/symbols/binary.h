/* What a file says about its code, by file offset. Links libbfd, so only report tools use it, and
 * from one thread. Strings belong to the binary. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "libop/base/error.h"

struct op_binary;

struct op_binary_origin {
	/* Where the file lay when it ran. It only leads to debug files. */
	const char *path;
	struct op_warner warner;
};

/** @fd may be closed afterwards. Returns -ENOEXEC if the file is not ELF. */
int op_binary_open(int fd, const struct op_binary_origin *origin, struct op_binary **ret);

/** Accepts NULL. */
void op_binary_close(struct op_binary *binary);

struct op_function {
	/* As the linker has it. NULL if only the function's extent is known. */
	const char *name;
	uint64_t offset;
	uint64_t size;
};

/** The innermost function around @offset, never merely the nearest. Returns -ENOENT if there is
 *  none, -ENODATA if the file tells of no functions at all, or -ENOMEM. */
int op_binary_function(struct op_binary *binary, uint64_t offset, struct op_function *ret);

/** The link-time address of the code at @offset; outside the code, @offset itself. */
uint64_t op_binary_address(struct op_binary *binary, uint64_t offset);
