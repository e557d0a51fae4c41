/* The settings that say how samples are taken: rows of the table in settings.c. */
#pragma once

#include "libop/control/flags.h"
#include "libop/control/settings.h"

extern const struct op_flag_name op_separate_names[];
extern const struct op_flag_name op_verbose_names[];
extern const struct op_flag_name op_extra_names[];

/* These may change the text. */
int op_set_events(struct op_settings *settings, char *list, struct op_error *error);
int op_set_frequency(struct op_settings *settings, char *text, struct op_error *error);
int op_set_separate(struct op_settings *settings, char *list, struct op_error *error);
int op_set_separate_lib(struct op_settings *settings, char *text, struct op_error *error);
int op_set_separate_kernel(struct op_settings *settings, char *text, struct op_error *error);
int op_set_separate_thread(struct op_settings *settings, char *text, struct op_error *error);
int op_set_separate_cpu(struct op_settings *settings, char *text, struct op_error *error);
int op_set_extras(struct op_settings *settings, char *list, struct op_error *error);
int op_set_depth(struct op_settings *settings, char *text, struct op_error *error);
int op_set_unwinding(struct op_settings *settings, char *name, struct op_error *error);
int op_set_off_cpu(struct op_settings *settings, char *text, struct op_error *error);
int op_set_slice(struct op_settings *settings, char *text, struct op_error *error);
int op_set_ring_size(struct op_settings *settings, char *text, struct op_error *error);
int op_set_verbose(struct op_settings *settings, char *list, struct op_error *error);
