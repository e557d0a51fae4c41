/* Stacks have several frames in most functions. Where only the function matters, one can stand in
 * for the others, which then need no names of their own. */
#pragma once

#include "utils/profile/names.h"

/** By frame, one that is surely in the same function of the same image; maybe itself. To be freed;
 *  NULL if memory is short. */
uint32_t *stand_ins_find(const struct profile *profile, struct namer *namer);
