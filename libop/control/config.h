/* daemonrc: settings as KEY=VALUE lines, under the names of the options or OProfile's keys. */
#pragma once

#include "libop/control/settings.h"

struct op_config {
	struct op_settings settings;
	/* Empty unless the file has one, at that line. */
	char session_dir[PATH_MAX];
	unsigned session_dir_line;
};

/** Fill @config with the defaults and what @path says. A failure's message names the file and the
 *  line, and leaves the defaults. Returns -ENOENT only if there is no such file. */
int op_config_read(const char *path, struct op_config *config, struct op_error *error);

/** All zeros is how op_config_read() reads. */
struct op_config_rules {
	/* Pass over all other lines, even wrong ones. */
	bool wants_only_session_dir;
	/* The directory is settled, so pass over that line. */
	bool has_session_dir;
	/* Words that will be applied afterwards. The lines that they replace are passed over. */
	struct op_cursor overrides;
	/* An unknown key is ignored, as OProfile did, and so is a relative vmlinux. */
	bool is_lenient;
	/* Hears of what is ignored. */
	struct op_warner warner;
};

/** Change in @config what @path says. A failure is as above, and changes nothing. */
int op_config_overlay(const char *path, struct op_config_rules rules, struct op_config *config,
		      struct op_error *error);
