/* The ways in which OProfile's daemon was given the settings that we still have. */
#pragma once

#include <popt.h>
#include <stdbool.h>

#include "libop/base/buffer.h"

/** It has to come before the table of the settings, from which it takes -e and --events. */
extern const struct poptOption opd_old_flags[];

/** If @option is from that table, append the words that it means. */
void opd_old_flags_take(int option, const char *argument, struct op_buffer *words);
