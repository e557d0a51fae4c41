#include "daemon/opd_ledger.h"

#include <sys/param.h>
#include <unistd.h>

struct charge {
	uint32_t user;
	uint64_t bytes;
};

void opd_ledger_clear(struct opd_ledger *ledger)
{
	size_t position = 0;

	for (struct charge *charge; (charge = op_map_next(&ledger->charges, &position));)
		free(charge);
	op_map_free(&ledger->charges);
	op_array_free(&ledger->accounts);
}

void opd_ledger_allow(struct opd_ledger *ledger, uint64_t bytes, uint64_t budget)
{
	ledger->budget = budget;
	ledger->allowance = bytes;
	ledger->added = ledger->pending;
	ledger->shortage = 0;
	OP_FOR_EACH (account, &ledger->accounts)
		account->refused_at = 0;
}

struct opd_account *opd_ledger_account(struct opd_ledger *ledger, uint32_t user)
{
	OP_FOR_EACH (account, &ledger->accounts)
		if (account->user == user)
			return account;
	return op_array_push(&ledger->accounts, (struct opd_account){ .user = user })
		       ? &ledger->accounts.items[ledger->accounts.count - 1]
		       : NULL;
}

static bool has_share(uint32_t user)
{
	return user && user != OPD_KERNEL_USER && user != geteuid();
}

static bool is_for_names(enum odb_kept_kind kind)
{
	return kind == ODB_KEPT_SYMBOLS || kind == ODB_KEPT_JIT;
}

/* Copies leave some of a budget to names, which cannot be had later. */
static uint64_t part_for(const struct opd_ledger *ledger, enum odb_kept_kind kind, uint64_t bytes)
{
	return ledger->budget && !is_for_names(kind) ? bytes - bytes / 8 : bytes;
}

int opd_ledger_book(struct opd_ledger *ledger, struct opd_booking *booking, uint64_t bytes,
		    uint64_t limit)
{
	struct opd_account *account = opd_ledger_account(ledger, booking->user);

	if (!account)
		return -ENOMEM;
	if (has_share(booking->user) &&
	    account->bytes + bytes > part_for(ledger, booking->kind, limit / 4))
		return -EDQUOT;
	if (ledger->budget &&
	    ledger->added + bytes > part_for(ledger, booking->kind, ledger->allowance)) {
		if (is_for_names(booking->kind))
			ledger->shortage =
				MAX(ledger->shortage, ledger->added + bytes - ledger->allowance);
		return -ENOSPC;
	}
	if (ledger->bytes + bytes > limit)
		return -ENOSPC;
	account->bytes += bytes;
	booking->bytes += bytes;
	ledger->bytes += bytes;
	ledger->added += bytes;
	ledger->pending += bytes;
	return 0;
}

static void reduce(uint64_t *value, uint64_t by)
{
	*value -= MIN(*value, by);
}

static void credit(struct opd_ledger *ledger, uint32_t user, uint64_t bytes)
{
	struct opd_account *account = opd_ledger_account(ledger, user);

	if (account)
		reduce(&account->bytes, bytes);
}

static uint64_t key_of(struct op_id id, enum odb_kept_kind kind)
{
	return op_hash_mix(op_hash_mix(id.high, id.low), kind);
}

/* The account has the bytes already. A file that two users have brought is the first one's. */
static void charge_to(struct opd_ledger *ledger, uint64_t key, uint32_t user, uint64_t bytes)
{
	struct charge *charge = op_map_get(&ledger->charges, key);

	if (!charge && bytes && has_share(user) && (charge = malloc(sizeof(*charge)))) {
		*charge = (struct charge){ .user = user };
		if (op_map_put(&ledger->charges, key, charge)) {
			free(charge);
			charge = NULL;
		}
	}
	if (charge && charge->user == user)
		charge->bytes += bytes;
	else
		credit(ledger, user, bytes);
}

void opd_ledger_enter(struct opd_ledger *ledger, struct opd_booking *booking, struct op_id id)
{
	charge_to(ledger, key_of(id, booking->kind), booking->user, booking->bytes);
	reduce(&ledger->pending, booking->bytes);
	booking->bytes = 0;
}

void opd_ledger_cancel(struct opd_ledger *ledger, struct opd_booking *booking)
{
	credit(ledger, booking->user, booking->bytes);
	reduce(&ledger->bytes, booking->bytes);
	reduce(&ledger->added, booking->bytes);
	reduce(&ledger->pending, booking->bytes);
	booking->bytes = 0;
}

void opd_ledger_remove(struct opd_ledger *ledger, struct op_id id, enum odb_kept_kind kind,
		       uint64_t bytes, uint64_t heir_bytes)
{
	struct charge *charge = op_map_get(&ledger->charges, key_of(id, kind));

	reduce(&ledger->bytes, bytes);
	if (!charge)
		return;

	uint64_t passed_on = MIN(heir_bytes, charge->bytes);

	op_map_remove(&ledger->charges, key_of(id, kind));
	credit(ledger, charge->user, charge->bytes - passed_on);
	charge_to(ledger, key_of(id, ODB_KEPT_SYMBOLS), charge->user, passed_on);
	free(charge);
}
