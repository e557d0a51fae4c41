/* Finds the files that hold a binary's debug information. Each function opens one into the closed
 * @ret and returns whether there was one. A file that belongs to another binary is never taken. */
#pragma once

#include "libop/symbols/binary.h"
#include "libop/symbols/object.h"

/** The debug file of @object on this machine: by build id, or by debuglink. */
bool op_debug_file_find(const struct op_object *object, const struct op_binary_origin *origin,
			struct op_object *ret);

/** The same from debuginfod. */
bool op_debug_file_fetch(const struct op_object *object, const struct op_binary_origin *origin,
			 struct op_object *ret);

/** Whatever file has the build id @id, on this machine or from debuginfod. */
bool op_debug_file_by_id(struct op_cursor id, const struct op_binary_origin *origin,
			 struct op_object *ret);

/** The file into which dwz moved what @debug shares with others. */
bool op_debug_file_shared(const struct op_object *debug, const struct op_binary_origin *origin,
			  struct op_object *ret);

/** Tell the search's listener that @file is used, and its homes. */
void op_debug_file_tell(const struct op_search *search, const struct op_object *file,
			const char *home, const char *other_home);

/** Whether @debug describes code of the very addresses and sizes that @object has. */
bool op_debug_file_fits(const struct op_object *object, const struct op_object *debug);
