/* A file's unwind table, cached in images/. To the store its rules are just bytes. */
#pragma once

#include "libdb/odb_columns.h"
#include "libop/base/error.h"
#include "libop/base/hash.h"

/** Fill the empty @file. Each of the @rows is two 32-bit numbers: an offset, and a rule's. */
int odb_unwind_encode(struct odb_rows rows, struct op_cursor rules, struct op_buffer *file);

/** Fill the two empty buffers, which the caller frees whatever the result. Nothing is known of
 *  their content. Errors are those of odb_file_load() and odb_file_read(). */
int odb_unwind_load(int images_fd, struct op_id id, struct op_buffer *rows, struct op_buffer *rules,
		    struct op_error *error);
