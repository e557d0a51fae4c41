#include "daemon/opd_vault.h"

#include <fcntl.h>
#include <linux/fs.h>
#include <linux/openat2.h>
#include <pthread.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include "daemon/opd_user.h"
#include "libdb/odb_images.h"
#include "libop/base/cleanup.h"
#include "libop/base/clock.h"
#include "libop/base/file.h"
#include "libop/elf/identity.h"

/* images/ gets this much or a quarter of its file system, and each other user a quarter of that. */
#define LARGEST_VAULT (UINT64_C(8) << 30)
/* It leaves this much free, or an eighth of the file system. */
#define FREE_SPACE_FLOOR (UINT64_C(128) << 20)

/* A copy can be written to until it is known to be on the disk. */
#define UNSYNCED S_IWUSR

enum {
	SMALLEST_BLOCK = 4096,
	/* Larger files bypass the page cache, which saves most of the CPU time. */
	LARGEST_CACHED_COPY = 64 << 20,
	DIRECT_BLOCK = 2 << 20,
	ENOUGH_TO_JUDGE = 32 << 20,
};

struct account {
	uint32_t user;
	uint64_t bytes;
};

struct opd_vault {
	int images_fd;
	uint64_t hash_seed;
	uint32_t group;
	/* Atomic. */
	uint64_t closing_time;

	pthread_mutex_t lock;
	bool is_counted;
	uint64_t bytes;
	struct op_map sizes;
	OP_ARRAY(struct account) accounts;
};

int opd_vault_create(const struct odb_store *store, struct opd_vault **ret)
{
	OP_AUTO(op_closep) int fd = fcntl(store->images_fd, F_DUPFD_CLOEXEC, 0);
	struct opd_vault *vault = fd < 0 ? NULL : malloc(sizeof(*vault));

	if (!vault)
		return op_errno();
	*vault = (struct opd_vault){ op_take_fd(&fd), store->hash_seed, store->group, UINT64_MAX,
				     .lock = PTHREAD_MUTEX_INITIALIZER };
	*ret = vault;
	return 0;
}

void opd_vault_destroy(struct opd_vault *vault)
{
	if (!vault)
		return;
	close(vault->images_fd);
	op_map_free(&vault->sizes);
	op_array_free(&vault->accounts);
	free(vault);
}

int opd_vault_directory(const struct opd_vault *vault)
{
	return vault->images_fd;
}

static struct account *account_of(struct opd_vault *vault, uint32_t user)
{
	OP_FOR_EACH (account, &vault->accounts)
		if (account->user == user)
			return account;
	return op_array_push(&vault->accounts, (struct account){ .user = user })
		       ? &vault->accounts.items[vault->accounts.count - 1]
		       : NULL;
}

static void count_once(struct opd_vault *vault)
{
	if (!vault->is_counted)
		vault->bytes = odb_images_usage(vault->images_fd, &vault->sizes);
	vault->is_counted = true;
}

static int book(struct opd_vault *vault, uint32_t user, uint64_t bytes, uint64_t limit)
{
	struct account *account = account_of(vault, user);

	if (!account)
		return -ENOMEM;
	count_once(vault);
	if (user && user != geteuid() && account->bytes + bytes > limit / 4)
		return -EDQUOT;
	if (vault->bytes + bytes > limit)
		return -ENOSPC;
	account->bytes += bytes;
	vault->bytes += bytes;
	return 0;
}

static uint64_t in_blocks(uint64_t size)
{
	return howmany(size, SMALLEST_BLOCK) * SMALLEST_BLOCK;
}

int opd_vault_reserve(struct opd_vault *vault, uint32_t user, uint64_t size, uint64_t bytes)
{
	struct statvfs disk;

	bytes = in_blocks(size + bytes) - in_blocks(size);
	if (!bytes)
		return 0;
	if (fstatvfs(vault->images_fd, &disk) < 0)
		return op_errno();

	/* Some file systems have no size. */
	uint64_t whole = disk.f_blocks ? disk.f_blocks * disk.f_frsize : UINT64_MAX;

	if (disk.f_blocks &&
	    disk.f_bavail * disk.f_frsize < bytes + MIN(FREE_SPACE_FLOOR, whole / 8))
		return -ENOSPC;
	pthread_mutex_lock(&vault->lock);

	int err = book(vault, user, bytes, MIN(LARGEST_VAULT, whole / 4));

	pthread_mutex_unlock(&vault->lock);
	return err;
}

static void refund(struct opd_vault *vault, uint32_t user, uint64_t bytes)
{
	pthread_mutex_lock(&vault->lock);

	struct account *account = account_of(vault, user);

	if (account)
		account->bytes -= MIN(bytes, account->bytes);
	vault->bytes -= MIN(bytes, vault->bytes);
	pthread_mutex_unlock(&vault->lock);
}

void opd_vault_recount(struct opd_vault *vault)
{
	pthread_mutex_lock(&vault->lock);
	vault->is_counted = false;
	op_map_free(&vault->sizes);
	vault->accounts.count = 0;
	pthread_mutex_unlock(&vault->lock);
}

int opd_vault_move(struct opd_vault *vault, const struct odb_store *store)
{
	/* Under the same number, which jobs on other threads are using. */
	if (dup3(store->images_fd, vault->images_fd, O_CLOEXEC) < 0)
		return op_errno();
	opd_vault_recount(vault);
	return 0;
}

bool opd_vault_has_size(struct opd_vault *vault, uint64_t size)
{
	pthread_mutex_lock(&vault->lock);
	count_once(vault);

	bool is_known = op_map_get(&vault->sizes, size);

	/* The caller is about to bring one. */
	op_map_put(&vault->sizes, size, vault);
	pthread_mutex_unlock(&vault->lock);
	return is_known;
}

void opd_vault_set_closing_time(struct opd_vault *vault, uint64_t time)
{
	__atomic_store_n(&vault->closing_time, time, __ATOMIC_RELAXED);
}

bool opd_vault_may_share(const struct opd_vault *vault, int fd, const char *path)
{
	OP_AUTO(opd_disguise_end) struct opd_disguise disguise = { 0 };
	struct stat kept;
	struct stat seen;

	/* Without privileges we cannot try it as a member would. */
	if (vault->group == ODB_NO_GROUP || fstat(fd, &kept) < 0 ||
	    opd_disguise_begin(&disguise, OPD_STRANGER, vault->group))
		return false;

	/* A link could lead to one of our own descriptors. */
	OP_AUTO(op_closep)
	int found = op_open_resolving(AT_FDCWD, path, O_PATH, RESOLVE_NO_SYMLINKS);

	return found >= 0 && !fstat(found, &seen) && seen.st_dev == kept.st_dev &&
	       seen.st_ino == kept.st_ino &&
	       !faccessat(found, "", R_OK, AT_EMPTY_PATH | AT_EACCESS);
}

static bool may_share(const struct opd_vault *vault, const struct opd_original *original)
{
	return original->path ? opd_vault_may_share(vault, original->fd, original->path)
			      : original->is_public && vault->group != ODB_NO_GROUP;
}

struct copier {
	const struct opd_vault *vault;
	const struct opd_original *original;
	int fd;
	uint64_t started_at;
	/* What has been booked. */
	uint64_t size;
	uint64_t done;
};

/* Whether an optional copy will miss the closing time, at its speed so far. */
static bool is_in_vain(const struct copier *copier)
{
	uint64_t closing_time = __atomic_load_n(&copier->vault->closing_time, __ATOMIC_RELAXED);
	double whole = (double)(op_now() - copier->started_at) * (double)copier->size /
		       (double)copier->done;
	struct stat status;

	return copier->original->is_optional && copier->done >= ENOUGH_TO_JUDGE &&
	       (double)copier->started_at + whole > (double)closing_time &&
	       !fstat(copier->original->fd, &status) && status.st_nlink;
}

static int write_block(void *context, const void *block, size_t size)
{
	struct copier *copier = context;

	copier->done += size;
	if (copier->done > copier->size)
		return -ESTALE;
	if (is_in_vain(copier))
		return -ECANCELED;
	if (size % SMALLEST_BLOCK)
		fcntl(copier->fd, F_SETFL, 0);

	int err = op_write_all(copier->fd, block, size);

	return err == -EINVAL && !fcntl(copier->fd, F_SETFL, 0)
		       ? op_write_all(copier->fd, block, size)
		       : err;
}

/* The id is that of the very bytes that were written, whatever happens to the original. */
static int copy_content(const struct opd_vault *vault, const struct opd_original *original, int fd,
			uint64_t size, struct op_id *id)
{
	struct copier copier = { vault, original, fd, op_now(), .size = size };
	struct op_tee tee = { write_block, &copier, OP_CACHED_BLOCK };
	struct stat clone;

	if (!ioctl(fd, FICLONE, original->fd))
		return fstat(fd, &clone) || (uint64_t)clone.st_size != size
			       ? -ESTALE
			       : op_file_identity(fd, vault->hash_seed, id);
	if (size > LARGEST_CACHED_COPY && !fcntl(fd, F_SETFL, O_DIRECT))
		tee.block_size = DIRECT_BLOCK;
	return op_file_identity_tee(original->fd, vault->hash_seed, &tee, id);
}

static bool has_id(const struct opd_vault *vault, int fd, struct op_id wanted)
{
	struct op_id id;

	return !op_file_identity(fd, vault->hash_seed, &id) && op_id_equal(id, wanted);
}

static int share(const struct opd_vault *vault, int fd, mode_t mode)
{
	return fchown(fd, (uid_t)-1, vault->group) < 0 ||
			       fchmod(fd, (mode | S_IRGRP) & ACCESSPERMS) < 0
		       ? op_errno()
		       : 0;
}

static void set_time(int fd, const struct stat *original)
{
	futimens(fd, (struct timespec[]){ { .tv_nsec = UTIME_OMIT }, original->st_mtim });
}

static int write_copy(struct opd_vault *vault, struct opd_original *original,
		      const struct stat *status, const char *scratch)
{
	mode_t mode = S_IRUSR | UNSYNCED;
	OP_AUTO(op_closep)
	int fd = openat(vault->images_fd, scratch, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, mode);
	struct op_id id;
	int err = fd < 0 ? op_errno()
			 : copy_content(vault, original, fd, (uint64_t)status->st_size, &id);

	if (!err && op_id_is_set(original->id) && !op_id_equal(id, original->id))
		err = -ESTALE;
	if (!err && may_share(vault, original))
		err = share(vault, fd, mode);
	if (err)
		return err;
	original->id = id;
	set_time(fd, status);
	return renameat(vault->images_fd, scratch, vault->images_fd,
			odb_kept_name(original->id, ODB_KEPT_FILE).text) < 0
		       ? op_errno()
		       : 0;
}

/* As opd_vault_keep(), or -ENOENT if there is no sound copy. */
static int find_copy(struct opd_vault *vault, const struct opd_original *original,
		     const struct stat *of_original)
{
	OP_AUTO(op_closep)
	int fd = op_open_regular(vault->images_fd, odb_kept_name(original->id, ODB_KEPT_FILE).text);
	struct stat status;

	if (fd < 0 || fstat(fd, &status) < 0 || status.st_size != of_original->st_size ||
	    ((status.st_mode & UNSYNCED) && !has_id(vault, fd, original->id)))
		return -ENOENT;
	if ((status.st_gid != vault->group || !(status.st_mode & S_IRGRP)) &&
	    may_share(vault, original))
		share(vault, fd, status.st_mode);
	/* It has been built again, so sources of up to that time fit it. */
	if (op_from_timespec(of_original->st_mtim) > op_from_timespec(status.st_mtim))
		set_time(fd, of_original);
	return !!(status.st_mode & UNSYNCED);
}

int opd_vault_keep(struct opd_vault *vault, struct opd_original *original)
{
	char scratch[32];
	struct stat status;

	if (fstat(original->fd, &status) < 0)
		return op_errno();

	int found = op_id_is_set(original->id) ? find_copy(vault, original, &status) : -ENOENT;

	if (found >= 0)
		return found;

	uint64_t bytes = in_blocks((uint64_t)status.st_size);
	int err = opd_vault_reserve(vault, original->user, 0, bytes);

	if (err)
		return err;
	snprintf(scratch, sizeof(scratch), OP_SCRATCH_PREFIX "%d", gettid());
	err = write_copy(vault, original, &status, scratch);
	if (!err)
		return 1;
	unlinkat(vault->images_fd, scratch, 0);
	refund(vault, original->user, bytes);
	return err;
}

int opd_vault_sync(struct opd_vault *vault, struct op_id id)
{
	OP_AUTO(op_closep)
	int fd = op_open_regular(vault->images_fd, odb_kept_name(id, ODB_KEPT_FILE).text);
	struct stat status;

	if (fd < 0)
		return fd;
	if (fsync(fd) < 0 || fsync(vault->images_fd) < 0 || fstat(fd, &status) < 0 ||
	    fchmod(fd, status.st_mode & ACCESSPERMS & ~(mode_t)UNSYNCED) < 0)
		return op_errno();
	return 0;
}
