/* The directory of --output-dir, which others may be able to write to. */
#pragma once

#include <stdio.h>

#include "utils/opannotate/sources.h"

/** Open @path, creating it and its parents if need be. Returns a descriptor, or -errno. */
int output_dir_open(const char *path);

/** Create the file for a loaded source, under the source's own path within the directory. No
 *  symbolic link is followed. Returns -EEXIST rather than replace anything but an earlier
 *  listing. */
int output_dir_create(int dir_fd, const struct source *source, FILE **ret);
