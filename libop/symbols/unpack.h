/* The compressed parts of ELF files. What is damaged, or grows beyond belief, counts as absent. */
#pragma once

#include "libop/symbols/object.h"

/** The section ".debug_" + @name + @suffix as it is stored, also under its ".zdebug_" name. */
const struct op_section *op_debug_section(const struct op_object *object, const char *name,
					  const char *suffix);

/** The plain bytes of @section, which may be NULL. They belong to @object, and each call unpacks
 *  them anew. A string that starts in them ends in readable memory. Returns 0 or -ENOMEM. */
int op_unpack_section(struct op_object *object, const struct op_section *section,
		      struct op_cursor *ret);

/** Open the MiniDebugInfo of @object into the closed @ret, which stays closed if there is none.
 *  Its bytes belong to @object. Returns 0 or -ENOMEM. */
int op_unpack_mini_debug(struct op_object *object, struct op_object *ret);
