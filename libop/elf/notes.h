/* ELF notes, and the build id among them. */
#pragma once

#include "libop/base/buffer.h"
#include "libop/base/cursor.h"

/** Those of the running kernel. */
#define OP_KERNEL_NOTES "/sys/kernel/notes"

enum { OP_LARGEST_NOTES = 64 << 10 };

/** The build id in a run of notes; empty if there is none. */
struct op_cursor op_notes_build_id(struct op_cursor notes);

/** Append the build id of the ELF file @fd. Returns -ENOEXEC if it is not ELF, and -ENODATA if it
 *  has none. */
int op_elf_build_id(int fd, struct op_buffer *id);
