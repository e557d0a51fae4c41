/* C++, Rust and Java names in their source form. Each result is to be freed, and is NULL if @name
 * is not mangled, is beyond reason or memory is short. A suffix such as "@plt" stays. */
#pragma once

/** All that the name says. */
char *op_demangle(const char *name);

/** The standard library's templates as people write them, and Rust without hashes. */
char *op_demangle_short(const char *name);

/** The same without return type, parameters and qualifiers. A clone keeps its suffix: "f.cold". */
char *op_demangle_brief(const char *name);
