/* Sessions that OProfile has left in a store's directory. Nothing writes to them or deletes them;
 * one that has a name which we need is given another. */
#pragma once

#include <stdbool.h>

#include "libdb/odb_store.h"

/** Whether an entry of a session with this @name is OProfile's. */
bool odb_is_heirloom_part(const char *name);

/** Whether the session @name holds OProfile's files, and none of ours. */
bool odb_is_heirloom(int samples_fd, const char *name);

/** If the session ODB_CURRENT or ODB_PREVIOUS holds OProfile's files, save those under a name that
 *  is free, and tell the store's warner. */
int odb_heirloom_set_aside(struct odb_store *store, const char *session, struct op_error *error);

/** For a store that is new: a log beside OProfile's files is OProfile's, and gets another name,
 *  since the old lines of ours are deleted in time. */
void odb_heirloom_spare_log(int samples_fd);
