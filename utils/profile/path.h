/* Paths of source files, as compilers record them. Nothing here looks at the file system. */
#pragma once

/** A copy without empty, "." and ".." components, to be freed; NULL if memory is short. A ".."
 *  that would lead above the start of the path is dropped. */
char *path_tidy(const char *path);

/** The last component, also of a relative path. */
const char *path_last(const char *path);
