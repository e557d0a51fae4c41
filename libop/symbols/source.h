/* Source lines and inlined calls from DWARF, by link-time address. A unit's lines and scopes are
 * read when an address in it is first asked for. */
#pragma once

#include "libop/symbols/binary.h"
#include "libop/symbols/object.h"

struct op_source;

bool op_source_is_in(const struct op_object *object);

/** Read the DWARF that @debug has for the code of @object; they may be one. All three must outlive
 *  the result. Returns 0 or -ENOMEM. */
int op_source_open(const struct op_object *object, struct op_object *debug,
		   const struct op_binary_origin *origin, struct op_source **ret);

/** Accepts NULL. */
void op_source_close(struct op_source *source);

/** Set the file and line of @frame, if they are known. Returns 0 or -ENOMEM. */
int op_source_line(struct op_source *source, uint64_t address, struct op_source_frame *frame);

/** Append the calls at @address, innermost first. Returns 0 or -ENOMEM. */
int op_source_calls(struct op_source *source, uint64_t address, op_source_frames *frames);
