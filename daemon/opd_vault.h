/* Puts other people's bytes into images/, within limits, and readable only by those who could read
 * them where they were. Thread-safe. */
#pragma once

#include "libdb/odb_store.h"

struct opd_vault;

int opd_vault_create(const struct odb_store *store, struct opd_vault **ret);

/** Accepts NULL. */
void opd_vault_destroy(struct opd_vault *vault);

/** images/, open for as long as the vault. */
int opd_vault_directory(const struct opd_vault *vault);

/** Book the blocks by which a file grows from @size by @bytes to @user. Returns -EDQUOT beyond that
 * user's share, and -ENOSPC beyond the whole. */
int opd_vault_reserve(struct opd_vault *vault, uint32_t user, uint64_t size, uint64_t bytes);

/** Files have been deleted: count again, and give each user a new share. */
void opd_vault_recount(struct opd_vault *vault);

/** images/ has been made again: go on in @store's. */
int opd_vault_move(struct opd_vault *vault, const struct odb_store *store);

/** Whether it may have a copy of a file of this size. If not, hashing that first is a waste. */
bool opd_vault_has_size(struct opd_vault *vault, uint64_t size);

void opd_vault_set_closing_time(struct opd_vault *vault, uint64_t time);

/** Whether the store has a group, and its members can read the file of @fd under @path. */
bool opd_vault_may_share(const struct opd_vault *vault, int fd, const char *path);

struct opd_original {
	/* Open for reading. */
	int fd;
	/* Of its content; if unset, a copy that is made sets it. */
	struct op_id id;
	/* Whose share it counts against. */
	uint32_t user;
	/* The store's group may read the copy if it is public, or they can read it under this path,
	 * which may be NULL. */
	bool is_public;
	const char *path;
	/* The copy is given up if it would miss the closing time, unless the file has been deleted.
	 */
	bool is_optional;
};

/** Copy a file, unless it is there already. Returns 1 if the copy awaits opd_vault_sync(), else 0;
 *  -ESTALE if the content is not that of the id; -ECANCELED if it was given up; or another
 * -errno. */
int opd_vault_keep(struct opd_vault *vault, struct opd_original *original);

/** Make a copy safe from a power loss. */
int opd_vault_sync(struct opd_vault *vault, struct op_id id);
