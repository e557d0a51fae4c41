/* The part of upkeep that replaces files of the current session with roll-ups. */
#pragma once

#include "libdb/odb_upkeep.h"

struct odb_pass {
	struct odb_upkeep *upkeep;
	const struct odb_chores *chores;
	/* Kept in step with the directory. */
	struct odb_history history;
};

static inline bool odb_pass_is_cancelled(const struct odb_pass *pass)
{
	return pass->chores->is_cancelled && *pass->chores->is_cancelled;
}

/** Delete what a roll-up has replaced, and a writer that died has left. */
void odb_remove_replaced(struct odb_pass *pass);

/** Roll up whatever has reached a tier's age. */
int odb_roll_up_aged(struct odb_pass *pass);

/** Shed stacks, the oldest first, to free @bytes; but not those of the newest @spared bytes.
 *  Returns whether there were any, or -errno. */
int odb_shed_stacks(struct odb_pass *pass, uint64_t bytes, uint64_t spared);
