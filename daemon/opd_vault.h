/* Puts other people's bytes into images/, within limits, and readable only by those who could read
 * them where they were. Thread-safe. */
#pragma once

#include "daemon/opd_ledger.h"
#include "libdb/odb_store.h"

struct opd_vault;

int opd_vault_create(const struct odb_store *store, struct opd_vault **ret);

/** It goes once any recorder is done with it too. Accepts NULL. */
void opd_vault_destroy(struct opd_vault *vault);

/** images/, open for as long as the vault. */
int opd_vault_directory(const struct opd_vault *vault);

/* For whoever keeps the store within its budget. It gives its vault to each recording. */

/** Let images/ grow by @bytes from now, scratch files included, in a store of at most @budget, or
 *  without a budget if that is 0. What is being written counts against the @bytes; what
 *  opd_functions writes does not. */
void opd_vault_allow(struct opd_vault *vault, uint64_t bytes, uint64_t budget);

/** By how much it has grown since. Deletions do not count. */
uint64_t opd_vault_added(struct opd_vault *vault);

/** If symbols or a JIT's names have been refused since: at least how much more they needed. */
uint64_t opd_vault_shortage(struct opd_vault *vault);

/** Call this before each search for the ids that no session needs. */
void opd_vault_begin_pass(struct opd_vault *vault);

/** Delete all files of @id. Returns -EBUSY if a recorder has relied on them since the pass before
 *  this one began, and so may have samples that the search has missed. */
int opd_vault_delete(struct opd_vault *vault, struct op_id id);

/** Delete the copy of @id, in use or not, after opd_functions_save(). Returns -ENOENT if the copy
 *  or the symbols are not there. Under a budget, the file is not copied again for a day. */
int opd_vault_shed(struct opd_vault *vault, struct op_id id);

/* For a recorder, one at a time. */

/** Go on with @store's group and images/, and hold the vault until opd_vault_leave(), which is due
 *  whatever the result. */
int opd_vault_join(struct opd_vault *vault, const struct odb_store *store);

/** Unless @is_idle a job may yet use the vault, which then stays for good. Accepts NULL. */
void opd_vault_leave(struct opd_vault *vault, bool is_idle);

/** Protect the files of @id from opd_vault_delete(). Call this before looking for them. */
void opd_vault_rely(struct opd_vault *vault, struct op_id id);

/** Whether a pass has begun, so that the recorder has to say again what it relies on. */
bool opd_vault_wants_renewal(const struct opd_vault *vault);

/** Say so. Never waits; returns false if it has to be tried again. */
bool opd_vault_renew(struct opd_vault *vault, const struct op_id *ids, size_t count);

/** Add to @booking the blocks by which its file grows from @size by @bytes. Returns -EDQUOT beyond
 *  the user's share, and -ENOSPC beyond the whole. */
int opd_vault_reserve(struct opd_vault *vault, struct opd_booking *booking, uint64_t size,
		      uint64_t bytes);

/** End a @booking: its file is that of @id, or with an unset one, was not written. */
void opd_vault_settle(struct opd_vault *vault, struct opd_booking *booking, struct op_id id);

/** Whether symbols of @user's have just been refused, so that making more is a waste. */
bool opd_vault_refuses_symbols(struct opd_vault *vault, uint32_t user);

bool opd_vault_has_budget(struct opd_vault *vault);

/** Files have been deleted, or saved: count again, and give each user a new share. */
void opd_vault_recount(struct opd_vault *vault);

/** images/ has been made again: go on in @store's. */
int opd_vault_move(struct opd_vault *vault, const struct odb_store *store);

/** Whether it may have a copy of a file of this size. If not, hashing that first is a waste. */
bool opd_vault_has_size(struct opd_vault *vault, uint64_t size);

/** Whether the copy of @id was shed, or did not fit, so lately that another would go the same way.
 */
bool opd_vault_is_resting(struct opd_vault *vault, struct op_id id);

/** The copy of @id, which @fd is, has reached the disk. */
void opd_vault_drop_symbols(struct opd_vault *vault, struct op_id id, int fd);

void opd_vault_set_closing_time(struct opd_vault *vault, uint64_t time);
uint64_t opd_vault_closing_time(const struct opd_vault *vault);

uint64_t opd_vault_hash_seed(const struct opd_vault *vault);

/** The store's, or ODB_NO_GROUP. */
uint32_t opd_vault_group(const struct opd_vault *vault);

/** Whether the store has a group, and its members can read the file of @fd under @path. */
bool opd_vault_may_share(const struct opd_vault *vault, int fd, const char *path);
