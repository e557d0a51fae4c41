/* The store's own small files and directories, for the parts of libdb that share the work on them.
 */
#pragma once

#include "libdb/odb_store.h"

#define LOCK_FILE "lock"
#define IDENTITY_FILE ".store"
#define IDENTITY_MAGIC "OPSSTORE"
#define SETTINGS_FILE ".settings"
#define SETTINGS_MAGIC "OPSSETUP"

struct identity {
	struct op_id id;
	uint64_t hash_seed;
	uint64_t next_sequence;
};

int odb_store_save_identity(const struct odb_store *store, struct op_error *error);

/** Fails unless @fd is a file or directory that only this user can change. The names are for the
 *  message. */
int odb_check_private(int fd, const char *parent, const char *name, struct op_error *error);

/** Returns a descriptor of such a directory, or -errno. */
int odb_open_private_directory(int parent_fd, const char *parent, const char *name, bool create,
			       struct op_error *error);

/** Whether @fd is the file of that @name. */
bool odb_is_at(int fd, int dir_fd, const char *name);

/** Sets the store's lock_fd, which must be -1 before. */
int odb_lock_take(struct odb_store *store, struct op_error *error);

/** For the holder, just before it closes the descriptor. */
void odb_lock_remove(const struct odb_store *store);

/** Whether there is a process with the pid in the lock file of @dir_fd: 1 or 0, or -ENOENT without
 *  a pid. Trying the lock instead could keep a recorder from starting. */
int odb_lock_holder_lives(int dir_fd);
