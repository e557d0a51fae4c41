/* What a roll-up needs to know of the code in images/, to make frames coarser and leave their names
 * as they are. One thread at a time; it may wait for the disk and for the parser, so the program's
 * main() calls opd_parser_serve_if_asked(). It is cheapest to ask about one image after another. */
#pragma once

#include "libdb/odb_model.h"

struct opd_functions;

/** For one pass of upkeep: it does not see what is added to a JIT's log later. Borrows @images_fd,
 *  which is a store's. */
int opd_functions_create(int images_fd, struct opd_functions **ret);

/** Accepts NULL. */
void opd_functions_destroy(struct opd_functions *functions);

/** Make sure that sound symbols of @id are on the disk, so that its copy may be deleted. They are
 *  empty if that is no ELF file, or is damaged. Returns -ENOENT if there is neither. */
int opd_functions_save(struct opd_functions *functions, struct op_id id);

/** Turn @frame into its whole function; or that part of it, where another is nested in it. It stays
 *  as it is if no function is known, unless a living JIT may yet name it: then it becomes a block
 *  that will most likely lie in one. This saves the symbols of a copy that has none yet. */
void opd_functions_widen(struct opd_functions *functions, const struct odb_image *image,
			 struct odb_frame *frame);

/** Give a JIT's @frame, widened or not, the first generation in which it has the same name, now and
 *  after whatever its process has yet to write. Other frames stay as they are. */
void opd_functions_settle(struct opd_functions *functions, const struct odb_image *image,
			  struct odb_frame *frame);
