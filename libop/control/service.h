/* The machine's own recording: the one store that is meant to be kept, and its configuration. */
#pragma once

#include "libop/control/config.h"

#define OP_SERVICE_CONFIG "/etc/oprofile/daemonrc"

/** Whether @session_dir is the service's by any name, even before it exists. */
bool op_is_service_store(const char *session_dir);

/** As op_config_read() of OP_SERVICE_CONFIG, which may be absent, and cannot move the store. */
int op_service_config(struct op_config *config, struct op_error *error);
