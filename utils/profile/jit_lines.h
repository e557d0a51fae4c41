/* The source lines that a process gave to its generated code. They are read from its log, and from
 * those of its ancestors, when they are first asked for. */
#pragma once

#include "libdb/odb_jit_names.h"
#include "libop/symbols/binary.h"

struct jit_lines;

/** For the log of @id in @images_fd, which has to stay open. Returns 0 or -ENOMEM. */
int jit_lines_create(int images_fd, struct op_id id, struct op_warner warner,
		     struct jit_lines **ret);

/** Accepts NULL. */
void jit_lines_destroy(struct jit_lines *lines);

/* These return 0, -ENOENT or -ENOMEM. The file lives as long as @lines. */

/** The line at @offset from the start of the code. */
int jit_lines_find(struct jit_lines *lines, struct odb_jit_birth code, uint64_t offset,
		   struct op_source_frame *ret);

/** The first line of the code, which may come after a prologue. */
int jit_lines_first(struct jit_lines *lines, struct odb_jit_birth code,
		    struct op_source_frame *ret);
