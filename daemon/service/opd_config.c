#include "daemon/service/opd_config.h"

#include <string.h>

#include "libop/base/cleanup.h"
#include "libop/base/text.h"
#include "libop/control/options.h"
#include "libop/control/service.h"

static int choose_file(struct opd_config *config, struct op_error *error)
{
	if (!config->file) {
		config->is_service =
			!config->session_dir || op_is_service_store(config->session_dir);
		config->file = config->is_service ? OP_SERVICE_CONFIG : NULL;
		return 0;
	}
	if (config->file[0] == '/')
		return 0;

	/* Links stay unresolved, so that a reload follows one that has been changed. */
	OP_AUTO(op_freep) char *here = getcwd(NULL, 0);

	if (!here || snprintf(config->full_file, PATH_MAX, "%s/%s", here, config->file) >= PATH_MAX)
		return op_fail(error, -EINVAL, "--config: give the full path of %s", config->file);
	config->file = config->full_file;
	return 0;
}

static int read_file(const struct opd_config *config, struct op_config *content,
		     struct op_error *error)
{
	return config->is_service ? op_service_config(content, error)
				  : op_config_read(config->file, content, error);
}

int opd_config_load(struct opd_config *config, struct op_settings *settings, struct op_error *error)
{
	struct op_config content = { 0 };
	int err = choose_file(config, error);

	op_settings_init(&content.settings);
	if (!err && config->file)
		err = read_file(config, &content, error);
	if (!err)
		err = op_settings_resolve(&config->flags, error);
	if (err)
		return err;
	if (!config->session_dir) {
		op_text_fill(config->files_session_dir, PATH_MAX,
			     content.session_dir[0] ? content.session_dir : OP_SERVICE_SESSION_DIR);
		config->session_dir = config->files_session_dir;
	}
	*settings = content.settings;
	return op_settings_apply(settings, op_words_of(&config->flags), error);
}

int opd_config_reload(const struct opd_config *config, struct op_settings *settings,
		      struct op_error *error)
{
	struct op_config content;

	if (!config->file)
		return op_fail(error, -ENOENT, "this daemon was started without --config");

	int err = read_file(config, &content, error);

	if (err)
		return err;
	if (!config->is_service && config->files_session_dir[0] && content.session_dir[0] &&
	    strcmp(content.session_dir, config->files_session_dir) != 0)
		return op_fail(error, -EINVAL, "%s:%u: another session directory takes a restart",
			       config->file, content.session_dir_line);
	*settings = content.settings;
	return op_settings_apply(settings, op_words_of(&config->flags), error);
}

void opd_config_free(struct opd_config *config)
{
	op_buffer_free(&config->flags);
}
