#pragma once

#include <stdbool.h>

#include "utils/opcontrol/daemonrc.h"

/** Print what limits this machine's profiles. What it finds is no error. */
int doctor_print(const char *session_dir, const struct daemonrc *daemonrc, bool as_json,
		 struct op_error *error);
