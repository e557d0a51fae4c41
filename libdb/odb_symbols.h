/* Symbols saved in images/ for code that has no file to read later, such as one boot's kernel. */
#pragma once

#include "libop/base/hash.h"
#include "libop/base/symtab.h"

struct odb_symbols_name {
	char text[48];
};

struct odb_symbols_name odb_symbols_name(struct op_id id);

/** Save a finished @table. */
int odb_symbols_save(int images_fd, struct op_id id, const struct op_symtab *table);

/** Fill and finish the empty @table, which the caller frees whatever the result.
 *  Errors are those of odb_file_load() and odb_file_read(). */
int odb_symbols_load(int images_fd, struct op_id id, struct op_symtab *table,
		     struct op_error *error);
