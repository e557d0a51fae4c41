/* The outline of an ELF file: where its code lies, and what leads to its debug file. It stands in
 * for a file that is gone. docs/format.md specifies it. */
#pragma once

#include "libop/base/buffer.h"
#include "libop/symbols/object.h"

/** What an outline tells beyond its object. */
struct op_outline {
	/* Where the ELF file starts within the whole. */
	uint64_t offset;
	/* It had a full symbol table. */
	bool has_symbols;
};

/** Append that of @object. */
void op_outline_write(const struct op_object *object, struct op_outline outline,
		      struct op_buffer *out);

/** Open the closed @object on the next outline in @bytes, which it borrows. Returns -ENOEXEC or
 *  -ENOMEM, with the object closed. */
int op_outline_read(struct op_cursor *bytes, struct op_object *object, struct op_outline *ret);
