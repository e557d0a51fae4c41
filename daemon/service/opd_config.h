/* Where oprofiled's settings come from: the defaults, then a file, then its flags. */
#pragma once

#include "libop/control/settings.h"

/** The caller fills in what its command line gives, and zeroes the rest. */
struct opd_config {
	/* Stays NULL if the settings come from no file. */
	const char *file;
	const char *session_dir;
	/* Words. */
	struct op_buffer flags;

	/* Copies that do not depend on the working directory. */
	char full_file[PATH_MAX];
	char files_session_dir[PATH_MAX];
	bool is_service;
};

/** Find the file and the session directory, and work out the settings. */
int opd_config_load(struct opd_config *config, struct op_settings *settings,
		    struct op_error *error);

/** After that: work them out again. Returns -ENOENT if they come from no file. */
int opd_config_reload(const struct opd_config *config, struct op_settings *settings,
		      struct op_error *error);

void opd_config_free(struct opd_config *config);
