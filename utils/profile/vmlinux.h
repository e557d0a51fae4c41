/* The kernel's own file, which adds source lines and instructions to the saved symbols. */
#pragma once

#include "libop/base/cursor.h"
#include "libop/symbols/binary.h"

/** All zeros is none. */
struct vmlinux {
	struct op_binary *binary;
	/* The link-time address from which the kernel's offsets count. */
	uint64_t start;
};

/** Open the file @fd into the empty @vmlinux if it has the build id among the
 *  @notes of the kernel that ran. The caller closes the binary whatever the result. */
int vmlinux_open(struct vmlinux *vmlinux, int fd, const struct op_binary_origin *origin,
		 struct op_cursor notes, struct op_error *error);

/** The same for the installed debug file that has this build id. */
int vmlinux_find(struct vmlinux *vmlinux, struct op_cursor notes,
		 const struct op_binary_origin *origin);

/** Where the file has the kernel's @offset, which lies in a function that starts at
 *  @function_offset. Returns false unless the file has a function start there too. */
bool vmlinux_offset(const struct vmlinux *vmlinux, uint64_t offset, uint64_t function_offset,
		    uint64_t *ret);
