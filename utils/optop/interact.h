/* optop at its terminal: keys, and the passing of time. */
#pragma once

#include "utils/optop/top.h"

/** Show the loaded @top, and refresh it after each @delay, until the user quits. */
int interact(struct top *top, uint64_t delay, struct op_error *error);
