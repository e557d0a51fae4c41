#include "daemon/opd_copy.h"

#include <fcntl.h>
#include <linux/fs.h>
#include <linux/magic.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "daemon/opd_symbols.h"
#include "libdb/odb_symbols.h"
#include "libop/base/cleanup.h"
#include "libop/base/clock.h"
#include "libop/base/file.h"
#include "libop/elf/identity.h"

/* A copy can be written to until it is known to be on the disk. */
#define UNSYNCED S_IWUSR

enum {
	SMALLEST_BLOCK = 4096,
	/* Larger files bypass the page cache, which saves most of the CPU time. */
	LARGEST_CACHED_COPY = 64 << 20,
	DIRECT_BLOCK = 2 << 20,
	ENOUGH_TO_JUDGE = 32 << 20,
	/* It is held in memory while it is parsed. */
	LARGEST_FROZEN_FILE = 128 << 20,
};

static bool may_share(const struct opd_vault *vault, const struct opd_original *original)
{
	return original->path ? opd_vault_may_share(vault, original->fd, original->path)
			      : original->is_public && opd_vault_group(vault) != ODB_NO_GROUP;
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
	uint64_t closing_time = opd_vault_closing_time(copier->vault);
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
			       : op_file_identity(fd, opd_vault_hash_seed(vault), id);
	if (size > LARGEST_CACHED_COPY && !fcntl(fd, F_SETFL, O_DIRECT))
		tee.block_size = DIRECT_BLOCK;
	return op_file_identity_tee(original->fd, opd_vault_hash_seed(vault), &tee, id);
}

static bool has_id(const struct opd_vault *vault, int fd, struct op_id wanted)
{
	struct op_id id;

	return !op_file_identity(fd, opd_vault_hash_seed(vault), &id) && op_id_equal(id, wanted);
}

static int share(const struct opd_vault *vault, int fd, mode_t mode)
{
	return fchown(fd, (uid_t)-1, opd_vault_group(vault)) < 0 ||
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
	int fd = openat(opd_vault_directory(vault), scratch, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC,
			mode);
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
	opd_vault_rely(vault, id);
	set_time(fd, status);
	return renameat(opd_vault_directory(vault), scratch, opd_vault_directory(vault),
			odb_kept_name(original->id, ODB_KEPT_FILE).text) < 0
		       ? op_errno()
		       : 0;
}

/* As opd_copy_make(), or -ENOENT if there is no sound copy. */
static int find_copy(struct opd_vault *vault, const struct opd_original *original,
		     const struct stat *of_original)
{
	OP_AUTO(op_closep)
	int fd = op_open_regular(opd_vault_directory(vault),
				 odb_kept_name(original->id, ODB_KEPT_FILE).text);
	struct stat status;

	if (fd < 0 || fstat(fd, &status) < 0 || status.st_size != of_original->st_size ||
	    ((status.st_mode & UNSYNCED) && !has_id(vault, fd, original->id)))
		return -ENOENT;
	if ((status.st_gid != opd_vault_group(vault) || !(status.st_mode & S_IRGRP)) &&
	    may_share(vault, original) && !share(vault, fd, status.st_mode))
		opd_symbols_share(opd_vault_directory(vault), original->id, opd_vault_group(vault));
	/* It has been built again, so sources of up to that time fit it. */
	if (op_from_timespec(of_original->st_mtim) > op_from_timespec(status.st_mtim))
		set_time(fd, of_original);
	return !!(status.st_mode & UNSYNCED);
}

/* Symbols that stand in for a copy gain readers as that would. */
static void share_symbols(const struct opd_vault *vault, const struct opd_original *original)
{
	if (may_share(vault, original))
		opd_symbols_share(opd_vault_directory(vault), original->id, opd_vault_group(vault));
}

/* As opd_copy_make(), or -ENOENT if one has to be made. */
static int find_kept(struct opd_vault *vault, const struct opd_original *original,
		     const struct stat *of_original)
{
	if (!op_id_is_set(original->id))
		return -ENOENT;
	opd_vault_rely(vault, original->id);

	int found = find_copy(vault, original, of_original);

	if (found >= 0 || !opd_vault_is_resting(vault, original->id))
		return found;
	share_symbols(vault, original);
	return 0;
}

int opd_copy_make(struct opd_vault *vault, struct opd_original *original)
{
	struct opd_booking booking = { original->user, .kind = ODB_KEPT_FILE };
	char scratch[32];
	struct stat status;

	if (fstat(original->fd, &status) < 0)
		return op_errno();

	int found = find_kept(vault, original, &status);

	if (found >= 0)
		return found;

	int err = opd_vault_reserve(vault, &booking, 0, (uint64_t)status.st_size);

	if (err)
		return err;
	snprintf(scratch, sizeof(scratch), OP_SCRATCH_PREFIX "%d", gettid());
	err = write_copy(vault, original, &status, scratch);
	if (err)
		unlinkat(opd_vault_directory(vault), scratch, 0);
	opd_vault_settle(vault, &booking, err ? (struct op_id){ 0 } : original->id);
	return err ? err : 1;
}

int opd_copy_sync(struct opd_vault *vault, struct op_id id)
{
	int images_fd = opd_vault_directory(vault);
	OP_AUTO(op_closep)
	int fd = op_open_regular(images_fd, odb_kept_name(id, ODB_KEPT_FILE).text);
	struct stat status;

	/* It may have been shed already. */
	if (fd < 0)
		return fd == -ENOENT ? 0 : fd;
	if (fsync(fd) < 0 || fsync(images_fd) < 0 || fstat(fd, &status) < 0)
		return op_errno();
	opd_vault_drop_symbols(vault, id, fd);
	return fchmod(fd, status.st_mode & ACCESSPERMS & ~(mode_t)UNSYNCED) < 0 ? op_errno() : 0;
}

struct lister {
	struct opd_vault *vault;
	struct opd_booking booking;
	/* What is parsed, and the id that it should have. */
	int fd;
	struct op_id id;
};

static int reserve_for_symbols(void *context, uint64_t size, uint64_t bytes)
{
	struct lister *lister = context;

	return opd_vault_reserve(lister->vault, &lister->booking, size, bytes);
}

static int confirm_content(void *context)
{
	const struct lister *lister = context;

	return has_id(lister->vault, lister->fd, lister->id) ? 0 : -ESTALE;
}

static bool can_others_change(int fd, const struct stat *status)
{
	struct statfs system;

	return (status->st_uid && status->st_uid != geteuid()) ||
	       (status->st_mode & (S_IWGRP | S_IWOTH)) || fstatfs(fd, &system) < 0 ||
	       system.f_type == FUSE_SUPER_MAGIC;
}

/* Its owner could show the parser one content and the hash another, and so misname everyone's files
 * of that content. Returns a descriptor of bytes that stay as they are. */
static int freeze(const struct opd_vault *vault, const struct opd_original *original)
{
	struct stat status;

	if (fstat(original->fd, &status) < 0)
		return op_errno();

	bool is_needed =
		can_others_change(original->fd, &status) && status.st_size <= LARGEST_FROZEN_FILE;
	OP_AUTO(op_closep)
	int fd = is_needed ? memfd_create("frozen", MFD_CLOEXEC)
			   : fcntl(original->fd, F_DUPFD_CLOEXEC, 0);
	struct opd_original whole = { .fd = original->fd };
	struct copier copier = { vault, &whole, fd, .size = (uint64_t)status.st_size };
	struct op_id id;
	int err = fd < 0 ? op_errno() : 0;

	if (!err && is_needed)
		err = op_file_identity_tee(
			original->fd, opd_vault_hash_seed(vault),
			&(struct op_tee){ write_block, &copier, OP_CACHED_BLOCK }, &id);
	return err ? err : op_take_fd(&fd);
}

int opd_copy_symbols(struct opd_vault *vault, const struct opd_original *original)
{
	int images_fd = opd_vault_directory(vault);
	struct op_error ignored;

	opd_vault_rely(vault, original->id);
	if (!odb_symbols_read(images_fd, original->id, &(struct odb_symbols_reader){ 0 },
			      &ignored)) {
		share_symbols(vault, original);
		return 0;
	}
	if (opd_vault_refuses_symbols(vault, original->user))
		return -ENOSPC;

	OP_AUTO(op_closep) int fd = freeze(vault, original);
	struct lister lister = {
		vault, { original->user, .kind = ODB_KEPT_SYMBOLS }, fd, original->id
	};
	struct opd_symbols_order order = {
		.images_fd = images_fd,
		.id = original->id,
		.fd = fd,
		.group = may_share(vault, original) ? opd_vault_group(vault) : ODB_NO_GROUP,
		.reserve = reserve_for_symbols,
		.confirm = confirm_content,
		.context = &lister,
	};
	int err = fd < 0 ? fd : opd_symbols_save(&order);

	opd_vault_settle(vault, &lister.booking, err ? (struct op_id){ 0 } : original->id);
	return err;
}
