/* The vault's books: how much images/ holds and may grow by, and whose bytes they are. No I/O and
 * no lock. Bytes are whole blocks. */
#pragma once

#include "libdb/odb_images.h"

/** Whose the kernel's symbols are. */
#define OPD_KERNEL_USER UINT32_MAX

/** Room for one file that is being written. Set the first two fields and zero the rest. */
struct opd_booking {
	uint32_t user;
	enum odb_kept_kind kind;
	uint64_t bytes;
};

struct opd_account {
	uint32_t user;
	uint64_t bytes;
	/* When symbols of theirs last did not fit, or 0. */
	uint64_t refused_at;
};

/** All zeros is an empty one without a budget. */
struct opd_ledger {
	/* The owner sets this from the disk. */
	uint64_t bytes;
	/* Of the whole store, or 0. */
	uint64_t budget;
	uint64_t allowance;
	uint64_t added;
	/* The most by which names have missed the allowance. */
	uint64_t shortage;
	/* Booked, and neither entered nor cancelled. */
	uint64_t pending;
	OP_ARRAY(struct opd_account) accounts;
	/* What each file adds to an account. */
	struct op_map charges;
};

/** Give each user a new share. This frees its memory, and leaves it fit for use. */
void opd_ledger_clear(struct opd_ledger *ledger);

/** As opd_vault_allow(). */
void opd_ledger_allow(struct opd_ledger *ledger, uint64_t bytes, uint64_t budget);

/** Add @bytes to @booking, if images/ then has at most @limit. Returns -EDQUOT beyond the user's
 *  share, -ENOSPC beyond the whole or the allowance, or -ENOMEM. */
int opd_ledger_book(struct opd_ledger *ledger, struct opd_booking *booking, uint64_t bytes,
		    uint64_t limit);

/* Either of these ends a booking: its bytes are in the file of @id, or are not needed. */
void opd_ledger_enter(struct opd_ledger *ledger, struct opd_booking *booking, struct op_id id);
void opd_ledger_cancel(struct opd_ledger *ledger, struct opd_booking *booking);

/** A file of these @bytes has been deleted. Its user goes on paying for the @heir_bytes of symbols
 *  that take its place. */
void opd_ledger_remove(struct opd_ledger *ledger, struct op_id id, enum odb_kept_kind kind,
		       uint64_t bytes, uint64_t heir_bytes);

/** NULL if memory is short. Valid until the next call. */
struct opd_account *opd_ledger_account(struct opd_ledger *ledger, uint32_t user);
