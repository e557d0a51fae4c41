/* Where functions begin and end, from the unwind information that stripping leaves in place. */
#pragma once

#include <libelf.h>
#include <stdint.h>

/** Takes a function's link-time address and size, and returns 0 or -errno. */
typedef int op_range_fn(void *context, uint64_t address, uint64_t size);

/** Pass on each function of .eh_frame. Entries that cannot be read are left out. */
int op_eh_frame_functions(Elf *elf, op_range_fn *take, void *context);
