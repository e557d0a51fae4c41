/* --vmlinux: a file that adds source lines and instructions to the kernel's names. */
#pragma once

#include "libop/base/error.h"

/** Fails unless the file at @path is that of the running kernel. */
int opd_vmlinux_check(const char *path, struct op_error *error);
