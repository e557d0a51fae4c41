/* Demangled C++ names as people write them. */
#pragma once

#include <stdbool.h>

/** Drop from @text, in place, the standard library's inline namespaces and default arguments, and
 *  ABI tags. With @is_brief, also the parameters of the functions that it names. */
void op_shorten(char *text, bool is_brief);
