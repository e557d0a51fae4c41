/* Compilers and linkers keep one copy of functions whose code is the same. It shows under one of
 * their names, which may be that of a function that never ran. */
#pragma once

#include "utils/profile/names.h"

/** Warn of such functions among those that have been named and have many samples. Only mangled
 *  names are judged: in C, merged functions cannot be told from aliases. */
void merged_explain(const struct profile *profile, struct namer *namer, struct op_warner warner);
