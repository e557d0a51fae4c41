/* opship's command line and configuration file. */
#pragma once

#include "libop/base/pool.h"
#include "libop/control/options.h"
#include "utils/fleet/http.h"

#define PROGRAM "opship"

enum { TO_CLICKHOUSE, TO_PYROSCOPE, DESTINATIONS };

/** All zeros is empty. */
struct settings {
	struct op_options parsed;
	/* Those without a URL are not in use. */
	struct http_server servers[DESTINATIONS];
	const char *tenant;
	const char *session_dir;
	const char *host;
	/* KEY=VALUE, each with a NUL. */
	struct op_buffer labels;
	uint64_t interval;
	bool without_inlined;
	bool runs_once;
	bool prints_schema;
	struct op_pool strings;
};

void settings_free(struct settings *settings);

/** Unless --help, --schema or the like was asked for, at least one destination is set. */
int settings_parse(struct settings *settings, int argc, char **argv, struct op_error *error);
