#pragma once

#include <stdbool.h>

#include "libop/base/error.h"

/** Print what limits this machine's profiles. What it finds is no error. */
int doctor_print(const char *session_dir, bool as_json, struct op_error *error);
