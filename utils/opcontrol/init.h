/* The init system that has the service, if any has. */
#pragma once

#include "libop/base/buffer.h"

enum init_system { INIT_NONE, INIT_SYSTEMD, INIT_SYSV };

enum init_system init_find(void);

/** Append the words of the command that has @init "start" or "stop" the service. */
void init_command(enum init_system init, const char *verb, struct op_buffer *arguments);
