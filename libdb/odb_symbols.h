/* Symbols saved in images/ for code that has no file to read later, such as one boot's kernel. */
#pragma once

#include "libop/base/hash.h"
#include "libop/base/symtab.h"

/** Append the symbols of a finished table to @file, which starts out empty. Returns 0 or -ENOMEM.
 */
int odb_symbols_add(struct op_buffer *file, const struct op_symtab *batch);

/** Then append the ELF notes of the code, and empty @notes. */
void odb_symbols_add_notes(struct op_buffer *file, struct op_buffer *notes);

/** Save a @file to which something was added. */
int odb_symbols_save(int images_fd, struct op_id id, struct op_buffer *file);

/** In ascending order. */
typedef OP_ARRAY(uint64_t) odb_offsets;

/** Fill and finish the empty @table with the symbols that cover any of the @wanted offsets, and
 * @notes unless it is NULL. The caller frees them whatever the result. Errors are those of
 * odb_file_load() and odb_file_read(). */
int odb_symbols_load(int images_fd, struct op_id id, const odb_offsets *wanted,
		     struct op_symtab *table, struct op_buffer *notes, struct op_error *error);
