#pragma once

#include "utils/opcontrol/client.h"

/** Print the daemon's state, its settings and what became of its samples. */
int status_print(const struct client *client, bool as_json, struct op_error *error);
