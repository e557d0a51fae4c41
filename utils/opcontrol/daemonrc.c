#include "utils/opcontrol/daemonrc.h"

#include <pwd.h>
#include <string.h>
#include <sys/stat.h>

#include "libop/base/cleanup.h"
#include "libop/base/clock.h"
#include "libop/base/text.h"

static bool is_ours(const struct stat *status)
{
	return status->st_uid == geteuid() || status->st_uid == 0;
}

/* Under sudo, HOME may still be that of the user who called it. */
static const char *find_home(void)
{
	const char *home = getenv("HOME");
	struct stat status;

	if (home && *home && (stat(home, &status) < 0 || is_ours(&status)))
		return home;

	const struct passwd *user = getpwuid(geteuid());

	return user ? user->pw_dir : NULL;
}

static bool is_private(const char *path)
{
	struct stat status;

	if (stat(path, &status) < 0 || !is_ours(&status))
		return false;
	return (S_ISDIR(status.st_mode) && (status.st_mode & S_ISVTX)) ||
	       (!(status.st_mode & S_IWOTH) &&
		(!(status.st_mode & S_IWGRP) || status.st_gid == getegid()));
}

void daemonrc_find(struct daemonrc *file, struct op_warner warner)
{
	/* The first has what was changed while OProfile's daemon last ran. */
	static const char *const names[] = { "daemonrc_new", "daemonrc" };
	const char *home = find_home();
	char folder[PATH_MAX - sizeof("/daemonrc_new")];
	struct stat status;

	if (!home || snprintf(folder, sizeof(folder), "%s/.oprofile", home) >= (int)sizeof(folder))
		return;
	for (size_t i = 0; i < OP_COUNT_OF(names); i++) {
		snprintf(file->path, sizeof(file->path), "%s/%s", folder, names[i]);
		if (stat(file->path, &status) < 0)
			continue;
		file->changed_at = op_from_timespec(status.st_mtim);
		if (is_private(home) && is_private(folder) && is_private(file->path))
			return;
		op_warn(&warner, "%s is not read, since another user could have written it",
			file->path);
		break;
	}
	file->path[0] = '\0';
}

int daemonrc_read_session_dir(struct daemonrc *file, struct op_error *error)
{
	struct op_config_rules rules = { .wants_only_session_dir = true, .is_lenient = true };
	struct op_config config = { 0 };
	int err = file->path[0] ? op_config_overlay(file->path, rules, &config, error) : 0;

	op_text_fill(file->session_dir, sizeof(file->session_dir), config.session_dir);
	return err;
}

int daemonrc_apply(const struct daemonrc *file, struct op_settings *settings,
		   struct op_error *error)
{
	struct op_config config = { .settings = *settings };
	int err = op_config_overlay(file->path, file->rules, &config, error);

	*settings = config.settings;
	return err;
}
