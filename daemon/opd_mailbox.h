/* The two files through which OProfile's scripts ask the daemon for a dump: one that they delete
 * and wait for, and a FIFO that takes the line do_jitconv. The daemon works without either. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "libdb/odb_store.h"

struct opd_mailbox {
	const struct odb_store *store;
	/* For poll(); -1 if there is no FIFO. */
	int pipe_fd;
	uint64_t due_at;
	/* The last look found the mark missing. */
	bool lacks_mark;
	/* It could not be made, so that its absence asks for nothing. */
	bool has_failed;
};

struct opd_mailbox opd_mailbox_open(const struct odb_store *store);

/** Removes both files. */
void opd_mailbox_close(struct opd_mailbox *mailbox);

/** When the FIFO is readable: empty it, and return whether it asked for a dump. */
bool opd_mailbox_read(struct opd_mailbox *mailbox);

/** Whether the mark has been deleted. Call it at least every few seconds. */
bool opd_mailbox_wants_dump(struct opd_mailbox *mailbox);

/** After a dump: make again what is missing. */
void opd_mailbox_note_dump(struct opd_mailbox *mailbox);
