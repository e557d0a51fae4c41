/* Gets a file's unwind table: from images/, or else from the parser, and then keeps it there.
 * Thread-safe, and may wait for the disk. */
#pragma once

#include "daemon/opd_vault.h"
#include "libop/unwind/table.h"

struct opd_rules_order {
	struct opd_vault *vault;
	/* Open for reading; or -1, if only what is in images/ can serve. */
	int fd;
	/* Unset if it is not known yet. */
	struct op_id id;
	/* Whose share a new file in images/ counts against. */
	uint32_t user;
};

/** Fill the empty @table with a sound one; the caller frees it whatever the result. */
int opd_rules_get(const struct opd_rules_order *order, struct op_unwind_table *table);
