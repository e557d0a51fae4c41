/* The settings that bound what a recorder takes: rows of the table in settings.c. */
#pragma once

#include "libop/control/settings.h"

/* These may change the text. */
int op_set_keep(struct op_settings *settings, char *text, struct op_error *error);
int op_set_max_disk(struct op_settings *settings, char *text, struct op_error *error);
int op_set_min_free(struct op_settings *settings, char *text, struct op_error *error);
int op_set_roll_up(struct op_settings *settings, char *list, struct op_error *error);
int op_set_max_memory(struct op_settings *settings, char *text, struct op_error *error);
int op_set_max_cpu(struct op_settings *settings, char *text, struct op_error *error);

/** Set the daemon's defaults. */
void op_limits_init(struct op_settings *settings);

void op_limits_write(const struct op_settings *settings, struct op_buffer *words);
