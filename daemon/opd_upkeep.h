/* Runs the store's upkeep on a thread of its own: every few minutes, and sooner when the store has
 * grown into the room that the last pass left. All calls come from one thread. */
#pragma once

#include "daemon/opd_log.h"
#include "daemon/opd_vault.h"
#include "libdb/odb_upkeep.h"

struct opd_upkeep;

/** @store and @log must outlive it. */
int opd_upkeep_create(struct odb_store *store, const struct op_settings *settings,
		      struct opd_log *log, struct opd_upkeep **ret);

/** Ends the pass that is under way. Accepts NULL. */
void opd_upkeep_destroy(struct opd_upkeep *upkeep);

/** What recordings must write to images/ through. */
struct opd_vault *opd_upkeep_vault(const struct opd_upkeep *upkeep);

/** Holds from the next pass on, which is due at once. */
void opd_upkeep_change(struct opd_upkeep *upkeep, const struct op_settings *settings);

/** Do what is due. @recorded counts the bytes that have gone into live tables, from any origin. */
void opd_upkeep_work(struct opd_upkeep *upkeep, uint64_t recorded);

/** End the pass that is under way, so that the current session can be moved or cleared before the
 *  next opd_upkeep_work(). */
int opd_upkeep_interrupt(struct opd_upkeep *upkeep, struct op_error *error);

/** Run a whole pass, unless one has just ended, and wait for it up to @timeout. */
void opd_upkeep_catch_up(struct opd_upkeep *upkeep, uint64_t timeout);

/** Append what the last pass found, if there has been one. */
void opd_upkeep_write(const struct opd_upkeep *upkeep, struct op_buffer *words);
