#include "libdb/odb_store.h"

#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/param.h>
#include <sys/random.h>
#include <sys/stat.h>

#include "libdb/odb_file.h"
#include "libdb/odb_heirloom.h"
#include "libdb/odb_session.h"
#include "libdb/odb_store_files.h"
#include "libop/base/cleanup.h"
#include "libop/base/file.h"

int odb_check_private(int fd, const char *parent, const char *name, struct op_error *error)
{
	struct stat status;

	if (fstat(fd, &status) < 0)
		return op_fail_system(error, op_errno(), "cannot inspect %s/%s", parent, name);
	if (status.st_uid != geteuid())
		return op_fail(error, -EPERM,
			       "%s/%s belongs to another user (uid %u); record as that user or "
			       "choose another --session-dir",
			       parent, name, status.st_uid);
	if (S_ISDIR(status.st_mode) && (status.st_mode & (S_IWGRP | S_IWOTH)))
		return op_fail(error, -EPERM,
			       "other users can write to %s/%s; fix it with chmod go-w", parent,
			       name);
	if (!S_ISDIR(status.st_mode) && (!S_ISREG(status.st_mode) || status.st_nlink != 1))
		return op_fail(error, -EPERM, "%s/%s is not a plain file", parent, name);
	return 0;
}

int odb_open_private_directory(int parent_fd, const char *parent, const char *name, bool create,
			       struct op_error *error)
{
	if (create && mkdirat(parent_fd, name, OP_DIRECTORY_MODE) < 0 && errno != EEXIST)
		return op_fail_system(error, op_errno(), "cannot create %s/%s", parent, name);

	OP_AUTO(op_closep)
	int fd = openat(parent_fd, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);

	if (fd < 0 && (errno == ENOTDIR || errno == ELOOP))
		return op_fail(error, -ENOTDIR, "%s/%s must be a directory, and not a link to one",
			       parent, name);
	if (fd < 0)
		return op_fail_system(error, op_errno(), "cannot open %s/%s", parent, name);

	int err = odb_check_private(fd, parent, name, error);

	return err ? err : op_take_fd(&fd);
}

static int open_top(const char *path, bool create, struct op_error *error)
{
	if (create && mkdir(path, OP_DIRECTORY_MODE) < 0 && errno != EEXIST)
		return op_fail_system(error, op_errno(), "cannot create the session directory %s",
				      path);

	int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	return fd >= 0 ? fd
		       : op_fail_system(error, op_errno(), "cannot open the session directory %s",
					path);
}

static int open_samples(const char *path, bool create, struct op_error *error)
{
	OP_AUTO(op_closep) int dir_fd = open_top(path, create, error);

	return dir_fd < 0
		       ? dir_fd
		       : odb_open_private_directory(dir_fd, path, ODB_SAMPLES_DIR, create, error);
}

int odb_store_save_identity(const struct odb_store *store, struct op_error *error)
{
	struct identity identity = { store->id, store->hash_seed, store->next_sequence };
	int err = odb_file_save_bytes(store->samples_fd, IDENTITY_FILE, IDENTITY_MAGIC,
				      op_cursor_over(&identity, sizeof(identity)));

	return err ? op_fail_system(error, err, "cannot write to %s/" ODB_SAMPLES_DIR, store->path)
		   : 0;
}

static int load_identity(struct odb_store *store, struct op_error *error)
{
	OP_AUTO(op_buffer_free) struct op_buffer bytes = { 0 };
	struct identity identity;
	int err = odb_file_load_bytes(store->samples_fd, IDENTITY_FILE, IDENTITY_MAGIC, &bytes,
				      error);

	if (!err && bytes.size < sizeof(identity))
		err = op_fail(error, -EBADMSG, "it is damaged");
	if (err && err != -ENOENT) {
		op_error_prefix(error, "%s/" ODB_SAMPLES_DIR "/" IDENTITY_FILE, store->path);
		if (err != -EBADMSG)
			return err;
		op_warn(&store->warner, "%s; the store gets a new identity", error->message);
	}
	if (err == -ENOENT)
		odb_heirloom_spare_log(store->samples_fd);
	if (!err)
		memcpy(&identity, bytes.data, sizeof(identity));
	else if (getrandom(&identity, sizeof(identity), 0) != sizeof(identity))
		return op_fail_system(error, op_errno(), "cannot make an id for the store");
	store->id = identity.id;
	store->hash_seed = identity.hash_seed;
	store->next_sequence = err ? 1 : MAX(identity.next_sequence, 1);
	return err ? odb_store_save_identity(store, error) : 0;
}

static int peek_identity(int dir_fd, const char *path, struct identity *ret)
{
	OP_AUTO(op_buffer_free) struct op_buffer bytes = { 0 };
	struct op_error ignored;
	int err = odb_file_load_bytes(dir_fd, path, IDENTITY_MAGIC, &bytes, &ignored);

	if (err || bytes.size < sizeof(*ret))
		return err ? err : -EBADMSG;
	memcpy(ret, bytes.data, sizeof(*ret));
	return 0;
}

int odb_store_hash_seed(int images_fd, uint64_t *ret)
{
	struct identity identity;
	int err = peek_identity(images_fd, "../" ODB_SAMPLES_DIR "/" IDENTITY_FILE, &identity);

	if (!err)
		*ret = identity.hash_seed;
	return err;
}

int odb_store_id(int samples_fd, struct op_id *ret)
{
	struct identity identity;
	int err = peek_identity(samples_fd, IDENTITY_FILE, &identity);

	if (!err)
		*ret = identity.id;
	return err;
}

bool odb_store_exists(const char *path)
{
	struct op_error ignored;
	OP_AUTO(op_closep) int fd = open_samples(path, false, &ignored);

	return fd != -ENOENT;
}

bool odb_store_has_history(const char *path)
{
	struct op_error ignored;
	OP_AUTO(op_closep) int samples_fd = open_samples(path, false, &ignored);

	if (samples_fd < 0)
		return samples_fd != -ENOENT;

	OP_AUTO(op_closep)
	int fd = openat(samples_fd, ODB_CURRENT, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	uint64_t last;

	return fd < 0 ? errno != ENOENT : odb_session_last_sequence(fd, &last) || last;
}

uint64_t odb_store_settings_time(const char *path)
{
	struct op_error ignored;
	OP_AUTO(op_closep) int fd = open_samples(path, false, &ignored);
	struct stat status;

	return fd < 0 || fstatat(fd, SETTINGS_FILE, &status, 0) ? 0
								: op_from_timespec(status.st_mtim);
}

int odb_store_read_settings(const char *path, struct op_buffer *words, struct op_error *error)
{
	OP_AUTO(op_closep) int fd = open_samples(path, false, error);

	if (fd < 0)
		return fd == -ENOENT ? 0 : fd;

	int err = odb_file_load_bytes(fd, SETTINGS_FILE, SETTINGS_MAGIC, words, error);

	if (!err || err == -ENOENT)
		return 0;

	struct op_error cause = *error;

	return op_fail(error, err,
		       "%s/" ODB_SAMPLES_DIR "/" SETTINGS_FILE
		       ": %s; without it, the default settings apply",
		       path, cause.message);
}

int odb_store_write_settings(const char *path, const struct op_buffer *words,
			     struct op_error *error)
{
	OP_AUTO(op_closep) int fd = open_samples(path, true, error);

	if (fd < 0)
		return fd;

	int err = words->failed ? -ENOMEM
				: odb_file_save_bytes(fd, SETTINGS_FILE, SETTINGS_MAGIC,
						      op_cursor_over(words->data, words->size));

	return err ? op_fail_system(error, err, "cannot keep the settings in %s", path) : 0;
}

int odb_store_open_current(struct odb_store *store, struct op_error *error)
{
	int err = odb_heirloom_set_aside(store, ODB_CURRENT, error);

	if (err)
		return err;

	int fd = odb_open_private_directory(store->samples_fd, ODB_SAMPLES_DIR, ODB_CURRENT, true,
					    error);

	if (fd < 0)
		op_error_prefix(error, "%s", store->path);
	return fd;
}

static int recover(struct odb_store *store, struct op_error *error)
{
	/* It keeps its name until something is recorded. */
	if (odb_is_heirloom(store->samples_fd, ODB_CURRENT))
		return 0;

	OP_AUTO(op_closep) int fd = odb_store_open_current(store, error);
	uint64_t last;

	if (fd < 0)
		return fd;

	int err = odb_session_last_sequence(fd, &last);
	int sealed = err ? err
			 : odb_session_recover(
				   &(struct odb_session){ fd, store->current_path, store->warner });

	if (sealed < 0)
		return op_fail_system(error, sealed, "cannot read %s", store->current_path);
	if (sealed)
		op_warn(&store->warner, "recovered %d unsealed slice%s in %s", sealed,
			sealed == 1 ? "" : "s", store->current_path);
	store->next_sequence = MAX(store->next_sequence, last + 1);
	return 0;
}

/* The path may be relative, or lead through links that will have changed by the time of a repair.
 */
static void note_place(struct odb_store *store)
{
	char link[32];
	char path[PATH_MAX] = "";

	snprintf(link, sizeof(link), "/proc/self/fd/%d", store->dir_fd);
	if (readlink(link, path, sizeof(path) - 1) > 0)
		store->name = strdup(basename(path));
	store->parent_fd = openat(store->dir_fd, "..", O_PATH | O_DIRECTORY | O_CLOEXEC);
}

OP_DEFINE_CLEANUP(struct odb_store, odb_store_close)

int odb_store_open(const char *path, struct op_warner warner, struct odb_store **ret,
		   struct op_error *error)
{
	OP_AUTO(odb_store_closep) struct odb_store *store = malloc(sizeof(*store));
	char *current_path;

	if (!store)
		return op_fail_memory(error);
	*store = (struct odb_store){ .path = strdup(path),
				     .parent_fd = -1,
				     .dir_fd = -1,
				     .samples_fd = -1,
				     .images_fd = -1,
				     .lock_fd = -1,
				     .group = ODB_NO_GROUP,
				     .warner = warner };
	if (!store->path ||
	    asprintf(&current_path, "%s/" ODB_SAMPLES_DIR "/" ODB_CURRENT, path) < 0)
		return op_fail_memory(error);
	store->current_path = current_path;
	store->dir_fd = open_top(path, true, error);
	if (store->dir_fd < 0)
		return store->dir_fd;
	note_place(store);

	int err = odb_lock_take(store, error);

	if (err)
		return err;
	store->samples_fd =
		odb_open_private_directory(store->dir_fd, path, ODB_SAMPLES_DIR, true, error);
	if (store->samples_fd < 0)
		return store->samples_fd;
	store->images_fd =
		odb_open_private_directory(store->dir_fd, path, ODB_IMAGES_DIR, true, error);
	if (store->images_fd < 0)
		return store->images_fd;
	odb_remove_scratch(store->images_fd);
	err = load_identity(store, error);
	if (!err)
		err = recover(store, error);
	if (!err)
		*ret = OP_TAKE(store);
	return err;
}

static void close_parts(struct odb_store *store)
{
	op_closep(&store->images_fd);
	op_closep(&store->samples_fd);
	op_closep(&store->dir_fd);
	op_closep(&store->lock_fd);
}

void odb_store_close(struct odb_store *store)
{
	if (!store)
		return;
	/* samples/ is open only if the lock was ours. */
	if (store->samples_fd >= 0)
		odb_lock_remove(store);
	close_parts(store);
	op_closep(&store->parent_fd);
	free(store->name);
	free(store->current_path);
	free(store->path);
	free(store);
}

static bool is_removed(int fd)
{
	struct stat status;

	return fstat(fd, &status) < 0 || !status.st_nlink;
}

void odb_store_await_thaw(const struct odb_store *store)
{
	/* Even a write of nothing waits its turn. */
	while (write(store->lock_fd, "", 0) < 0 && errno == EINTR)
		continue;
}

bool odb_store_is_whole(const struct odb_store *store)
{
	return odb_is_at(store->lock_fd, store->dir_fd, LOCK_FILE) &&
	       odb_is_at(store->samples_fd, store->dir_fd, ODB_SAMPLES_DIR) &&
	       odb_is_at(store->images_fd, store->dir_fd, ODB_IMAGES_DIR);
}

static int duplicate(int fd, struct op_error *error)
{
	int copy = fcntl(fd, F_DUPFD_CLOEXEC, 0);

	return copy < 0 ? op_fail_system(error, op_errno(), "cannot open a file") : copy;
}

/* A session directory that was only moved is still ours. */
static int reopen_top(const struct odb_store *store, struct op_error *error)
{
	char parent[PATH_MAX];

	if (!is_removed(store->dir_fd))
		return duplicate(store->dir_fd, error);
	if (store->parent_fd < 0 || !store->name)
		return op_fail(error, -ENOENT, "there is no telling where it was");
	snprintf(parent, sizeof(parent), "%s/..", store->path);
	return odb_open_private_directory(store->parent_fd, parent, store->name, true, error);
}

static int reopen_parts(const struct odb_store *store, struct odb_store *fresh,
			struct op_error *error)
{
	fresh->dir_fd = reopen_top(store, error);
	if (fresh->dir_fd < 0)
		return fresh->dir_fd;

	int err = odb_is_at(store->lock_fd, fresh->dir_fd, LOCK_FILE)
			  ? (fresh->lock_fd = duplicate(store->lock_fd, error))
			  : odb_lock_take(fresh, error);

	if (err < 0)
		return err;
	fresh->samples_fd = odb_open_private_directory(fresh->dir_fd, store->path, ODB_SAMPLES_DIR,
						       true, error);
	if (fresh->samples_fd < 0)
		return fresh->samples_fd;
	fresh->images_fd =
		odb_open_private_directory(fresh->dir_fd, store->path, ODB_IMAGES_DIR, true, error);
	return MIN(fresh->images_fd, 0);
}

/* Another recorder may have used the place in the meantime. */
static int move_in(struct odb_store *store, struct op_error *error)
{
	OP_AUTO(op_closep) int fd = odb_store_open_current(store, error);
	uint64_t last;

	if (fd < 0)
		return fd;

	int err = odb_session_last_sequence(fd, &last);

	if (err)
		return op_fail_system(error, err, "cannot read %s", store->current_path);
	store->next_sequence = MAX(store->next_sequence, last + 1);
	err = odb_store_save_identity(store, error);
	return err ? err : odb_store_share_again(store, error);
}

int odb_store_repair(struct odb_store *store, struct op_error *error)
{
	OP_AUTO(close_parts) struct odb_store fresh = *store;

	fresh.dir_fd = fresh.lock_fd = fresh.samples_fd = fresh.images_fd = -1;

	int err = reopen_parts(store, &fresh, error);

	if (!err)
		err = move_in(&fresh, error);
	if (err)
		return err;
	store->images_remade += !odb_is_at(store->images_fd, fresh.dir_fd, ODB_IMAGES_DIR);
	store->next_sequence = fresh.next_sequence;
	if (dup3(fresh.dir_fd, store->dir_fd, O_CLOEXEC) < 0 ||
	    dup3(fresh.lock_fd, store->lock_fd, O_CLOEXEC) < 0 ||
	    dup3(fresh.samples_fd, store->samples_fd, O_CLOEXEC) < 0 ||
	    dup3(fresh.images_fd, store->images_fd, O_CLOEXEC) < 0)
		return op_fail_system(error, op_errno(), "cannot open a file");
	return 0;
}

uint64_t odb_store_take_sequence(struct odb_store *store)
{
	return store->next_sequence++;
}

void odb_store_note_sequence(struct odb_store *store)
{
	struct op_error ignored;

	if (store->noted_sequence != store->next_sequence)
		odb_store_save_identity(store, &ignored);
	store->noted_sequence = store->next_sequence;
}
