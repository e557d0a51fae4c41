/* Saving, clearing and retiring a store's current session. */
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>

#include "libdb/odb_heirloom.h"
#include "libdb/odb_images.h"
#include "libdb/odb_session.h"
#include "libdb/odb_store_files.h"
#include "libop/base/cleanup.h"

static int has_samples(struct odb_store *store, struct op_error *error)
{
	OP_AUTO(op_closep) int fd = odb_store_open_current(store, error);
	uint64_t last;

	if (fd < 0)
		return fd;

	int err = odb_session_last_sequence(fd, &last);

	return err ? op_fail_system(error, err, "cannot read %s", store->current_path) : last > 0;
}

static int rename_current(struct odb_store *store, const char *name, struct op_error *error)
{
	/* From now on the current session no longer shows which numbers are taken. */
	int err = odb_store_save_identity(store, error);

	if (err)
		return err;
	if (renameat(store->samples_fd, ODB_CURRENT, store->samples_fd, name) < 0 ||
	    fsync(store->samples_fd) < 0)
		return op_fail_system(error, op_errno(), "cannot rename %s to %s",
				      store->current_path, name);
	return 0;
}

int odb_store_save(struct odb_store *store, const char *name, struct op_error *error)
{
	struct stat status;

	if (!*name || *name == '.' || strchr(name, '/') || strlen(name) > NAME_MAX)
		return op_fail(error, -EINVAL,
			       "bad session name '%.300s': it has 1 to %d bytes, no '/' and no "
			       "leading '.'",
			       name, NAME_MAX);
	if (!strncmp(name, ODB_LOG_FILE, strlen(ODB_LOG_FILE)))
		return op_fail(error, -EINVAL, "bad session name '%s': it is kept for the log",
			       name);

	int found = odb_is_heirloom(store->samples_fd, ODB_CURRENT) ? 1 : has_samples(store, error);

	if (found >= 0 && !fstatat(store->samples_fd, name, &status, AT_SYMLINK_NOFOLLOW))
		return op_fail(error, -EEXIST, "session '%s' already exists in %s", name,
			       store->path);
	if (found <= 0)
		return found;

	int err = rename_current(store, name, error);

	return err ? err : 1;
}

int odb_store_reset(struct odb_store *store, struct op_error *error)
{
	OP_AUTO(op_closep) int fd = odb_store_open_current(store, error);
	struct op_error ignored;

	if (fd < 0)
		return fd;

	int err = odb_session_clear(fd);

	/* Last, and no reason to fail: a reset must work on a full disk. */
	odb_store_save_identity(store, &ignored);
	return err ? op_fail_system(error, err, "cannot clear %s", store->current_path) : 0;
}

void odb_store_prune(struct odb_store *store)
{
	OP_AUTO(odb_ids_free) odb_ids needed = { 0 };

	odb_images_prune(store->images_fd, store->samples_fd, &needed);
}

int odb_store_retire(struct odb_store *store, struct op_error *error)
{
	int found = has_samples(store, error);
	/* Even if nothing takes its place, since it is no longer the run before the current one. */
	int err = found < 0 ? found : odb_heirloom_set_aside(store, ODB_PREVIOUS, error);

	if (err || !found)
		return err;

	OP_AUTO(op_closep)
	int fd = odb_open_private_directory(store->samples_fd, ODB_SAMPLES_DIR, ODB_PREVIOUS, false,
					    error);

	if (fd < 0 && fd != -ENOENT)
		return fd;
	err = fd < 0 ? 0 : odb_session_clear(fd);
	if (err)
		return op_fail_system(error, err, "cannot clear the previous session in %s",
				      store->path);
	err = rename_current(store, ODB_PREVIOUS, error);
	return err ? err : fd >= 0;
}
