/* Changing the settings of a session directory's daemon, and launching it with them. */
#pragma once

#include "utils/opcontrol/client.h"

#define PROGRAM "opcontrol"

enum launch { LAUNCH_NONE, LAUNCH_PAUSED, LAUNCH_SAMPLING };

/** Put the words of @changes into effect, and keep them once they are known to work. Launches a
 *  daemon if none runs and @launch says so. Returns 1 if it did, 0, or -errno. */
int setup_apply(struct client *client, struct op_buffer *changes, enum launch launch,
		struct op_error *error);
