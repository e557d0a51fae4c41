/* --trace-all: finds a thread's branches by running it an instruction at a time. Its clock counts
 * those, since time would only measure the stepping. */
#pragma once

#include "utils/operf/tracer.h"

/** Give @tracer this method and its layout. Fails on machines other than x86-64. */
int stepper_set_up(struct tracer *tracer);
