#include "libdb/odb_heirloom.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "libdb/odb_session.h"
#include "libdb/oprofile/name.h"
#include "libop/base/cleanup.h"
#include "libop/base/file.h"

#define SAVED_NAME "oprofile"

static const char *const parts[] = { "stats", ODB_OPROFILE_MODULES, ODB_OPROFILE_FILES };

bool odb_is_heirloom_part(const char *name)
{
	for (size_t i = 0; i < OP_COUNT_OF(parts); i++)
		if (!strcmp(name, parts[i]))
			return true;
	return false;
}

static bool exists(int dir_fd, const char *name)
{
	struct stat status;

	return !fstatat(dir_fd, name, &status, AT_SYMLINK_NOFOLLOW);
}

/* Returns -ENOENT if the session has nothing of OProfile's. */
static int open_if_inherited(int samples_fd, const char *name)
{
	OP_AUTO(op_closep)
	int fd = openat(samples_fd, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);

	for (size_t i = 0; fd >= 0 && i < OP_COUNT_OF(parts); i++)
		if (exists(fd, parts[i]))
			return op_take_fd(&fd);
	return -ENOENT;
}

static bool has_none_of_ours(int session_fd)
{
	uint64_t last;

	return !odb_session_last_sequence(session_fd, &last) && !last;
}

bool odb_is_heirloom(int samples_fd, const char *name)
{
	OP_AUTO(op_closep) int fd = open_if_inherited(samples_fd, name);

	return fd >= 0 && has_none_of_ours(fd);
}

static struct odb_name free_name(int samples_fd, const char *stem)
{
	struct odb_name name;

	snprintf(name.text, sizeof(name.text), "%s", stem);
	for (unsigned number = 2; exists(samples_fd, name.text); number++)
		snprintf(name.text, sizeof(name.text), "%s-%u", stem, number);
	return name;
}

/* For a session that has samples of both, as when one was unpacked over ours. */
static int move_parts(int samples_fd, int session_fd, const char *name)
{
	OP_AUTO(op_closep)
	int fd = mkdirat(samples_fd, name, OP_DIRECTORY_MODE) < 0
			 ? -1
			 : openat(samples_fd, name, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);

	if (fd < 0)
		return op_errno();
	for (size_t i = 0; i < OP_COUNT_OF(parts); i++) {
		if (!renameat(session_fd, parts[i], fd, parts[i]) || errno == ENOENT)
			continue;

		int err = op_errno();

		unlinkat(samples_fd, name, AT_REMOVEDIR);
		return err;
	}
	return 0;
}

int odb_heirloom_set_aside(struct odb_store *store, const char *session, struct op_error *error)
{
	int samples_fd = store->samples_fd;
	OP_AUTO(op_closep) int fd = open_if_inherited(samples_fd, session);

	if (fd < 0)
		return 0;

	struct odb_name name =
		free_name(samples_fd,
			  strcmp(session, ODB_CURRENT) ? SAVED_NAME "-" ODB_PREVIOUS : SAVED_NAME);
	int err = 0;

	if (!has_none_of_ours(fd))
		err = move_parts(samples_fd, fd, name.text);
	else if (renameat(samples_fd, session, samples_fd, name.text) < 0)
		err = op_errno();
	if (err)
		return op_fail_system(error, err,
				      "%s/" ODB_SAMPLES_DIR
				      "/%s holds OProfile's samples, and cannot be renamed",
				      store->path, session);
	op_warn(&store->warner,
		"OProfile's session '%s' is kept as '%s'; read it with opreport --session-dir=%s "
		"session:%s",
		session, name.text, store->path, name.text);
	return 0;
}

void odb_heirloom_spare_log(int samples_fd)
{
	OP_AUTO(op_closedirp) DIR *dir = op_list_directory(samples_fd, ".");
	/* This outlasts a reset of all its sessions. */
	bool has_heirloom = exists(samples_fd, "../abi");

	for (const struct dirent *entry; dir && !has_heirloom && (entry = readdir(dir));)
		has_heirloom =
			entry->d_name[0] != '.' && odb_is_heirloom(samples_fd, entry->d_name);
	if (has_heirloom)
		renameat(samples_fd, ODB_LOG_FILE, samples_fd,
			 free_name(samples_fd, SAVED_NAME ".log").text);
}
