/* Makes the vault's copies of files, or saves their symbols instead. Thread-safe. */
#pragma once

#include "daemon/opd_vault.h"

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

/** Copy a file, unless it is there already or was shed lately. Returns 1 if the copy awaits
 *  opd_copy_sync(), else 0; -ESTALE if the content is not that of the id; -ECANCELED if it was
 * given up; or another -errno. */
int opd_copy_make(struct opd_vault *vault, struct opd_original *original);

/** Make a copy safe from a power loss. */
int opd_copy_sync(struct opd_vault *vault, struct op_id id);

/** Save the symbols of a file that has an id and gets no copy, unless they are there already. */
int opd_copy_symbols(struct opd_vault *vault, const struct opd_original *original);
