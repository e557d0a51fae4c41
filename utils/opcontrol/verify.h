#pragma once

#include <stdbool.h>

#include "libop/base/error.h"

/** Check the store and print what is wrong. Returns 0 if all of it is known to be sound, else 1, or
 *  -errno. */
int verify_print(const char *session_dir, bool as_json, struct op_error *error);
