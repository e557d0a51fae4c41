/* opcontrol --list-events. */
#pragma once

#include "libop/base/error.h"

/** Become ophelp. Returns only if that fails. */
int events_list(struct op_error *error);
