/* Debug files from the servers that DEBUGINFOD_URLS names. */
#pragma once

#include "libop/base/cursor.h"
#include "libop/base/error.h"

/** Where the debug file with the build id @id has been put, to be freed. NULL if there is none,
 *  and always if DEBUGINFOD_URLS is not set. */
char *op_debuginfod_fetch(struct op_cursor id, const struct op_warner *warner);
