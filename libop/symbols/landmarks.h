/* A file's functions as OProfile's reports have them: from its full symbol table alone, each
 * reaching to the next or to the end of its section, and with versions in their names. The file
 * may have either byte order, and may be relocatable. */
#pragma once

#include <elf.h>

#include "libop/base/symtab.h"
#include "libop/symbols/binary.h"

/** All zeros has none. */
struct op_landmarks {
	/* By link-time address. Empty if the file and its debug file are stripped. */
	struct op_symtab functions;
	uint64_t text_address;
	OP_ARRAY(Elf64_Phdr) segments;
};

/** Fill the empty @landmarks, which the caller frees whatever the result. Returns -ENOEXEC or
 *  -ENOMEM. */
int op_landmarks_load(struct op_landmarks *landmarks, int fd,
		      const struct op_binary_origin *origin);

void op_landmarks_free(struct op_landmarks *landmarks);

/** The link-time address of a file's @offset; outside its segments, @offset itself. */
uint64_t op_landmarks_address(const struct op_landmarks *landmarks, uint64_t offset);
