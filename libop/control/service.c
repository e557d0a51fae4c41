#include "libop/control/service.h"

#include <libgen.h>
#include <string.h>
#include <sys/stat.h>

#include "libop/base/file.h"
#include "libop/base/text.h"
#include "libop/control/options.h"

static bool is_same_file(const char *a, const char *b)
{
	struct stat a_status, b_status;

	return !stat(a, &a_status) && !stat(b, &b_status) && op_is_same_file(&a_status, &b_status);
}

bool op_is_service_store(const char *session_dir)
{
	char parent[PATH_MAX];
	char name[PATH_MAX];

	op_text_fill(parent, sizeof(parent), session_dir);
	op_text_fill(name, sizeof(name), session_dir);
	return is_same_file(session_dir, OP_SERVICE_SESSION_DIR) ||
	       (!strcmp(basename(name), op_base_name(OP_SERVICE_SESSION_DIR)) &&
		is_same_file(dirname(parent), dirname((char[]){ OP_SERVICE_SESSION_DIR })));
}

int op_service_config(struct op_config *config, struct op_error *error)
{
	int err = op_config_read(OP_SERVICE_CONFIG, config, error);

	if (!err && config->session_dir[0] && !op_is_service_store(config->session_dir))
		return op_fail(error, -EINVAL,
			       OP_SERVICE_CONFIG
			       ":%u: the service records where all commands look; "
			       "make " OP_SERVICE_SESSION_DIR " a link to %s",
			       config->session_dir_line, config->session_dir);
	return err == -ENOENT ? 0 : err;
}
