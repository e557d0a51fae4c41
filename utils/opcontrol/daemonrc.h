/* The settings that OProfile's opcontrol has left in ~/.oprofile. We only read them. */
#pragma once

#include "libop/control/config.h"

struct daemonrc {
	/* Empty if there is none that counts. */
	char path[PATH_MAX];
	/* A wall time. */
	uint64_t changed_at;
	/* Empty unless the file names one. */
	char session_dir[PATH_MAX];
	struct op_config_rules rules;
};

/** Fill all but the rules. A file that another user could have written does not count, and @warner
 *  hears of it. */
void daemonrc_find(struct daemonrc *file, struct op_warner warner);

int daemonrc_read_session_dir(struct daemonrc *file, struct op_error *error);

/** Change in @settings what the file says. */
int daemonrc_apply(const struct daemonrc *file, struct op_settings *settings,
		   struct op_error *error);
