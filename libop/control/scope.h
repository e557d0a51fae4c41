/* The settings that say whose samples are kept, with what, and for whom: rows of the table in
 * settings.c. */
#pragma once

#include "libop/control/settings.h"

/* These may change the text. */
int op_set_images(struct op_settings *settings, char *list, struct op_error *error);
int op_set_cgroup(struct op_settings *settings, char *path, struct op_error *error);
int op_set_excluded_cgroups(struct op_settings *settings, char *list, struct op_error *error);
int op_set_record_cmdline(struct op_settings *settings, char *text, struct op_error *error);
int op_set_vmlinux(struct op_settings *settings, char *path, struct op_error *error);
int op_set_no_vmlinux(struct op_settings *settings, char *text, struct op_error *error);
int op_set_group(struct op_settings *settings, char *name, struct op_error *error);
