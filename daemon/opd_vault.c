#include "daemon/opd_vault.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <pthread.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include "daemon/opd_user.h"
#include "libop/base/cleanup.h"
#include "libop/base/clock.h"
#include "libop/base/file.h"

/* images/ gets the store's budget or else this much, and at most a quarter of its file system. Each
 * other user gets a quarter of that. */
#define LARGEST_VAULT (UINT64_C(8) << 30)
/* It leaves this much free, or an eighth of the file system. */
#define FREE_SPACE_FLOOR (UINT64_C(128) << 20)

#define REST_AFTER_SHEDDING OP_DAY
#define PAUSE_AFTER_REFUSAL OP_MINUTE

enum { SMALLEST_BLOCK = 4096 };

struct opd_vault {
	int images_fd;
	uint64_t hash_seed;
	/* These four are atomic. */
	unsigned holders;
	uint32_t group;
	uint64_t closing_time;
	bool wants_renewal;

	pthread_mutex_t lock;
	bool has_recorder;
	bool is_counted;
	struct opd_ledger ledger;
	struct op_map sizes;
	/* The ids that were relied on since this pass began, and in the one before. */
	struct op_map relied[2];
	/* Memory was short for one of them. */
	bool relies_on_all[2];
	/* A wall time. What was shed before it may be copied again. */
	uint64_t emptied_at;
};

static struct opd_vault *lock(struct opd_vault *vault)
{
	pthread_mutex_lock(&vault->lock);
	return vault;
}

static void unlock(struct opd_vault **vault)
{
	pthread_mutex_unlock(&(*vault)->lock);
}

/** Holds the lock to the end of the scope. */
#define LOCKED(vault) OP_AUTO(unlock) struct opd_vault *locked_ = lock(vault)

int opd_vault_create(const struct odb_store *store, struct opd_vault **ret)
{
	OP_AUTO(op_closep) int fd = fcntl(store->images_fd, F_DUPFD_CLOEXEC, 0);
	struct opd_vault *vault = fd < 0 ? NULL : malloc(sizeof(*vault));

	if (!vault)
		return op_errno();
	*vault = (struct opd_vault){ op_take_fd(&fd), store->hash_seed,
				     .holders = 1,    store->group,
				     UINT64_MAX,      .lock = PTHREAD_MUTEX_INITIALIZER };
	*ret = vault;
	return 0;
}

void opd_vault_destroy(struct opd_vault *vault)
{
	if (!vault || __atomic_sub_fetch(&vault->holders, 1, __ATOMIC_ACQ_REL))
		return;
	close(vault->images_fd);
	opd_ledger_clear(&vault->ledger);
	op_map_free(&vault->sizes);
	op_map_free(&vault->relied[0]);
	op_map_free(&vault->relied[1]);
	free(vault);
}

int opd_vault_directory(const struct opd_vault *vault)
{
	return vault->images_fd;
}

void opd_vault_allow(struct opd_vault *vault, uint64_t bytes, uint64_t budget)
{
	LOCKED(vault);
	opd_ledger_allow(&vault->ledger, bytes, budget);
}

uint64_t opd_vault_added(struct opd_vault *vault)
{
	LOCKED(vault);
	return vault->ledger.added;
}

uint64_t opd_vault_shortage(struct opd_vault *vault)
{
	LOCKED(vault);
	return vault->ledger.shortage;
}

bool opd_vault_has_budget(struct opd_vault *vault)
{
	LOCKED(vault);
	return vault->ledger.budget;
}

static void age_reliance(struct opd_vault *vault)
{
	op_map_free(&vault->relied[1]);
	vault->relied[1] = vault->relied[0];
	vault->relied[0] = (struct op_map){ 0 };
	vault->relies_on_all[1] = vault->relies_on_all[0];
	vault->relies_on_all[0] = false;
}

static void forget_count(struct opd_vault *vault)
{
	vault->is_counted = false;
	op_map_free(&vault->sizes);
}

void opd_vault_begin_pass(struct opd_vault *vault)
{
	LOCKED(vault);
	forget_count(vault);
	if (!vault->has_recorder)
		age_reliance(vault);
	/* A recorder that has not answered still relies on what it did. */
	if (!opd_vault_wants_renewal(vault))
		age_reliance(vault);
	__atomic_store_n(&vault->wants_renewal, vault->has_recorder, __ATOMIC_RELAXED);
}

static uint64_t key_of(struct op_id id)
{
	return op_hash_mix(id.high, id.low);
}

static void rely(struct opd_vault *vault, struct op_id id)
{
	vault->relies_on_all[0] |= op_map_put(&vault->relied[0], key_of(id), vault) != 0;
}

void opd_vault_rely(struct opd_vault *vault, struct op_id id)
{
	LOCKED(vault);
	rely(vault, id);
}

bool opd_vault_wants_renewal(const struct opd_vault *vault)
{
	return __atomic_load_n(&vault->wants_renewal, __ATOMIC_RELAXED);
}

bool opd_vault_renew(struct opd_vault *vault, const struct op_id *ids, size_t count)
{
	if (pthread_mutex_trylock(&vault->lock))
		return false;
	for (size_t i = 0; i < count; i++)
		rely(vault, ids[i]);
	__atomic_store_n(&vault->wants_renewal, false, __ATOMIC_RELAXED);
	pthread_mutex_unlock(&vault->lock);
	return true;
}

static int stat_kept(const struct opd_vault *vault, struct op_id id, enum odb_kept_kind kind,
		     struct stat *ret)
{
	return fstatat(vault->images_fd, odb_kept_name(id, kind).text, ret, AT_SYMLINK_NOFOLLOW) < 0
		       ? op_errno()
		       : 0;
}

static uint64_t bytes_of(const struct stat *status)
{
	return (uint64_t)status->st_blocks * S_BLKSIZE;
}

static int remove_kept(struct opd_vault *vault, struct op_id id, enum odb_kept_kind kind,
		       uint64_t heir_bytes)
{
	struct stat status;
	int err = stat_kept(vault, id, kind, &status);

	if (!err && unlinkat(vault->images_fd, odb_kept_name(id, kind).text, 0) < 0)
		err = op_errno();
	if (!err || err == -ENOENT)
		opd_ledger_remove(&vault->ledger, id, kind, err ? 0 : bytes_of(&status),
				  heir_bytes);
	return err;
}

/* Freeing a large file's blocks is slow. With this open, that happens after the lock is released.
 */
static int hold_copy(const struct opd_vault *vault, struct op_id id)
{
	return openat(vault->images_fd, odb_kept_name(id, ODB_KEPT_FILE).text,
		      O_PATH | O_NOFOLLOW | O_CLOEXEC);
}

int opd_vault_delete(struct opd_vault *vault, struct op_id id)
{
	OP_AUTO(op_closep) int held = hold_copy(vault, id);
	LOCKED(vault);

	for (size_t i = 0; i < OP_COUNT_OF(vault->relied); i++)
		if (vault->relies_on_all[i] || op_map_get(&vault->relied[i], key_of(id)))
			return -EBUSY;
	for (enum odb_kept_kind kind = 0; kind < ODB_KEPT_KINDS; kind++) {
		int err = remove_kept(vault, id, kind, 0);

		if (err && err != -ENOENT)
			return err;
	}
	return 0;
}

int opd_vault_shed(struct opd_vault *vault, struct op_id id)
{
	OP_AUTO(op_closep) int held = hold_copy(vault, id);
	LOCKED(vault);
	struct stat symbols;
	int err = stat_kept(vault, id, ODB_KEPT_SYMBOLS, &symbols);

	if (err)
		return err;
	/* Their time tells a later daemon too when it was. */
	utimensat(vault->images_fd, odb_kept_name(id, ODB_KEPT_SYMBOLS).text, NULL,
		  AT_SYMLINK_NOFOLLOW);
	remove_kept(vault, id, ODB_KEPT_UNWIND, 0);
	return remove_kept(vault, id, ODB_KEPT_FILE, bytes_of(&symbols));
}

bool opd_vault_is_resting(struct opd_vault *vault, struct op_id id)
{
	struct stat status;

	if (!opd_vault_has_budget(vault) || !stat_kept(vault, id, ODB_KEPT_FILE, &status) ||
	    stat_kept(vault, id, ODB_KEPT_SYMBOLS, &status))
		return false;

	uint64_t shed_at = op_from_timespec(status.st_mtim);
	LOCKED(vault);

	return shed_at > vault->emptied_at &&
	       op_clock(CLOCK_REALTIME) - shed_at < REST_AFTER_SHEDDING;
}

/* They may be empty, for a copy that was damaged. They are made again when they are needed. */
void opd_vault_drop_symbols(struct opd_vault *vault, struct op_id id, int fd)
{
	LOCKED(vault);
	struct stat copy;

	if (!fstat(fd, &copy) && copy.st_nlink)
		remove_kept(vault, id, ODB_KEPT_SYMBOLS, 0);
}

static void count_once(struct opd_vault *vault)
{
	if (!vault->is_counted)
		vault->ledger.bytes = odb_images_usage(vault->images_fd, &vault->sizes);
	vault->is_counted = true;
}

static uint64_t in_blocks(uint64_t size)
{
	return howmany(size, SMALLEST_BLOCK) * SMALLEST_BLOCK;
}

int opd_vault_reserve(struct opd_vault *vault, struct opd_booking *booking, uint64_t size,
		      uint64_t bytes)
{
	struct statvfs disk;

	bytes = in_blocks(size + bytes) - in_blocks(size);
	if (!bytes)
		return 0;
	if (fstatvfs(vault->images_fd, &disk) < 0)
		return op_errno();

	/* Some file systems have no size. */
	uint64_t whole = disk.f_blocks ? disk.f_blocks * disk.f_frsize : UINT64_MAX;
	/* The kernel's symbols are small, and are held only to a budget. */
	bool is_exempt = booking->user == OPD_KERNEL_USER;
	LOCKED(vault);
	struct opd_ledger *ledger = &vault->ledger;
	uint64_t limit = MIN(ledger->budget ? ledger->budget : LARGEST_VAULT, whole / 4);
	struct opd_account *account;
	int err = -ENOSPC;

	count_once(vault);
	if (is_exempt || !disk.f_blocks ||
	    disk.f_bavail * disk.f_frsize >= bytes + MIN(FREE_SPACE_FLOOR, whole / 8))
		err = opd_ledger_book(ledger, booking, bytes, is_exempt ? UINT64_MAX : limit);
	if (err && booking->kind == ODB_KEPT_SYMBOLS &&
	    (account = opd_ledger_account(ledger, booking->user)))
		account->refused_at = op_now();
	return err;
}

void opd_vault_settle(struct opd_vault *vault, struct opd_booking *booking, struct op_id id)
{
	LOCKED(vault);
	if (op_id_is_set(id))
		opd_ledger_enter(&vault->ledger, booking, id);
	else
		opd_ledger_cancel(&vault->ledger, booking);
}

bool opd_vault_refuses_symbols(struct opd_vault *vault, uint32_t user)
{
	LOCKED(vault);
	const struct opd_account *account = opd_ledger_account(&vault->ledger, user);

	return account && account->refused_at &&
	       op_now() < account->refused_at + PAUSE_AFTER_REFUSAL;
}

void opd_vault_recount(struct opd_vault *vault)
{
	LOCKED(vault);
	forget_count(vault);
	opd_ledger_clear(&vault->ledger);
	vault->emptied_at = op_clock(CLOCK_REALTIME);
}

/* Under the same number, which jobs on other threads are using. */
static int take_directory(struct opd_vault *vault, const struct odb_store *store)
{
	return dup3(store->images_fd, vault->images_fd, O_CLOEXEC) < 0 ? op_errno() : 0;
}

int opd_vault_move(struct opd_vault *vault, const struct odb_store *store)
{
	int err = take_directory(vault, store);

	if (!err)
		opd_vault_recount(vault);
	return err;
}

int opd_vault_join(struct opd_vault *vault, const struct odb_store *store)
{
	__atomic_add_fetch(&vault->holders, 1, __ATOMIC_RELAXED);
	__atomic_store_n(&vault->group, store->group, __ATOMIC_RELAXED);
	opd_vault_set_closing_time(vault, UINT64_MAX);

	LOCKED(vault);
	vault->has_recorder = true;
	/* Without a recorder, images/ may have been pruned or made again. */
	forget_count(vault);
	opd_ledger_clear(&vault->ledger);
	return take_directory(vault, store);
}

void opd_vault_leave(struct opd_vault *vault, bool is_idle)
{
	if (!vault)
		return;
	pthread_mutex_lock(&vault->lock);
	vault->has_recorder = false;
	__atomic_store_n(&vault->wants_renewal, false, __ATOMIC_RELAXED);
	pthread_mutex_unlock(&vault->lock);
	if (is_idle)
		opd_vault_destroy(vault);
}

bool opd_vault_has_size(struct opd_vault *vault, uint64_t size)
{
	LOCKED(vault);
	count_once(vault);

	/* Under a budget, a file of any size may have been shed. */
	bool is_known = op_map_get(&vault->sizes, size) || vault->ledger.budget;

	/* The caller is about to bring one. */
	op_map_put(&vault->sizes, size, vault);
	return is_known;
}

void opd_vault_set_closing_time(struct opd_vault *vault, uint64_t time)
{
	__atomic_store_n(&vault->closing_time, time, __ATOMIC_RELAXED);
}

uint64_t opd_vault_closing_time(const struct opd_vault *vault)
{
	return __atomic_load_n(&vault->closing_time, __ATOMIC_RELAXED);
}

uint64_t opd_vault_hash_seed(const struct opd_vault *vault)
{
	return vault->hash_seed;
}

uint32_t opd_vault_group(const struct opd_vault *vault)
{
	return __atomic_load_n(&vault->group, __ATOMIC_RELAXED);
}

bool opd_vault_may_share(const struct opd_vault *vault, int fd, const char *path)
{
	OP_AUTO(opd_disguise_end) struct opd_disguise disguise = { 0 };
	uint32_t group = opd_vault_group(vault);
	struct stat kept;
	struct stat seen;

	/* Without privileges we cannot try it as a member would. */
	if (group == ODB_NO_GROUP || fstat(fd, &kept) < 0 ||
	    opd_disguise_begin(&disguise, OPD_STRANGER, group))
		return false;

	/* A link could lead to one of our own descriptors. */
	OP_AUTO(op_closep)
	int found = op_open_resolving(AT_FDCWD, path, O_PATH, RESOLVE_NO_SYMLINKS);

	return found >= 0 && !fstat(found, &seen) && seen.st_dev == kept.st_dev &&
	       seen.st_ino == kept.st_ino &&
	       !faccessat(found, "", R_OK, AT_EMPTY_PATH | AT_EACCESS);
}
