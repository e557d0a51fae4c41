/* A store's lock file. Scripts take it for a sign of life, so it goes with its holder. Only the
 * holder may remove it, and whoever gets the lock checks that the file still has the name. */
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "libdb/odb_store_files.h"
#include "libop/base/cleanup.h"
#include "libop/base/file.h"
#include "libop/base/parse.h"

#define LOCK_FLAGS (O_RDWR | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC)

bool odb_is_at(int fd, int dir_fd, const char *name)
{
	struct stat held;
	struct stat found;

	return !fstat(fd, &held) && !fstatat(dir_fd, name, &found, AT_SYMLINK_NOFOLLOW) &&
	       op_is_same_file(&held, &found);
}

static int fail_to_lock(const struct odb_store *store, struct op_error *error)
{
	char pid[16] = "";

	if (errno != EWOULDBLOCK)
		return op_fail_system(error, op_errno(), "cannot lock %s/" LOCK_FILE, store->path);

	bool has_pid = pread(store->lock_fd, pid, sizeof(pid) - 1, 0) > 0;

	return op_fail(error, -EBUSY,
		       "another profiler (pid %s) is already running in %s; stop it or "
		       "choose another --session-dir",
		       has_pid ? pid : "unknown", store->path);
}

static int lock_once(struct odb_store *store, struct op_error *error)
{
	op_closep(&store->lock_fd);
	store->lock_fd = openat(store->dir_fd, LOCK_FILE, LOCK_FLAGS | O_CREAT, OP_FILE_MODE);
	if (store->lock_fd < 0)
		return op_fail_system(error, op_errno(), "cannot write to the session directory %s",
				      store->path);

	int err = odb_check_private(store->lock_fd, store->path, LOCK_FILE, error);

	if (!err && flock(store->lock_fd, LOCK_EX | LOCK_NB) < 0)
		return fail_to_lock(store, error);
	if (!odb_is_at(store->lock_fd, store->dir_fd, LOCK_FILE))
		return op_fail(error, -ESTALE, "%s/" LOCK_FILE " keeps being removed", store->path);
	return err;
}

int odb_lock_take(struct odb_store *store, struct op_error *error)
{
	enum { MOST_TRIES = 16 };
	int err = -ESTALE;

	for (int tries = 0; err == -ESTALE && tries < MOST_TRIES; tries++)
		err = lock_once(store, error);
	/* The pid is only for people and scripts, so a full disk must not stop us here. */
	if (!err && !ftruncate(store->lock_fd, 0))
		dprintf(store->lock_fd, "%d", getpid());
	return err;
}

void odb_lock_remove(const struct odb_store *store)
{
	if (odb_is_at(store->lock_fd, store->dir_fd, LOCK_FILE) &&
	    unlinkat(store->dir_fd, LOCK_FILE, 0) < 0 && ftruncate(store->lock_fd, 0) < 0)
		op_warn(&store->warner, "cannot clear %s/" LOCK_FILE ": %m", store->path);
}

int odb_lock_holder_lives(int dir_fd)
{
	OP_AUTO(op_buffer_free) struct op_buffer text = { 0 };
	uint64_t pid;

	if (op_read_file(dir_fd, LOCK_FILE, 32, &text) ||
	    !op_parse_number(op_buffer_text(&text), INT_MAX, &pid) || !pid)
		return -ENOENT;
	return !kill((pid_t)pid, 0) || errno == EPERM;
}

void odb_store_remove_stale_lock(const char *path)
{
	OP_AUTO(op_closep) int dir_fd = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
	OP_AUTO(op_closep)
	int fd = odb_lock_holder_lives(dir_fd) ? -1 : openat(dir_fd, LOCK_FILE, LOCK_FLAGS);

	if (fd >= 0 && !flock(fd, LOCK_EX | LOCK_NB) && odb_is_at(fd, dir_fd, LOCK_FILE))
		unlinkat(dir_fd, LOCK_FILE, 0);
}
