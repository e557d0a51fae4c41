/* Symbols saved in images/ for code that has no file to read later, such as one boot's kernel. */
#pragma once

#include "libop/base/hash.h"
#include "libop/base/symtab.h"

struct odb_symbols_name {
	char text[48];
};

struct odb_symbols_name odb_symbols_name(struct op_id id);

/** Append the symbols of a finished table to @file, which starts out empty. Returns 0 or -ENOMEM.
 */
int odb_symbols_add(struct op_buffer *file, const struct op_symtab *batch);

/** Save a @file to which something was added. */
int odb_symbols_save(int images_fd, struct op_id id, struct op_buffer *file);

/** In ascending order. */
typedef OP_ARRAY(uint64_t) odb_offsets;

/** Fill and finish the empty @table with the symbols that cover any of the @wanted offsets. The
 *  caller frees it whatever the result. Errors are those of odb_file_load() and odb_file_read(). */
int odb_symbols_load(int images_fd, struct op_id id, const odb_offsets *wanted,
		     struct op_symtab *table, struct op_error *error);
