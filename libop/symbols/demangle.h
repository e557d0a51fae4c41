/* C++ and Rust names in their source form. */
#pragma once

/** To be freed; NULL if @name is not mangled. */
char *op_demangle(const char *name);
