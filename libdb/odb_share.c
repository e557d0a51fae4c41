/* Lets a group read a store. Its directories pass the group on to what is made in them. */
#include <fcntl.h>
#include <fnmatch.h>
#include <string.h>
#include <sys/stat.h>

#include "libdb/odb_heirloom.h"
#include "libop/base/cleanup.h"
#include "libop/base/file.h"

/* In samples/ while a group that we let in can read it. */
#define MARK ".shared"

static int give(int fd, gid_t group, bool passes_it_on)
{
	struct stat status;

	if (fstat(fd, &status) < 0)
		return op_errno();

	/* A file's symbols, unlike the kernel's, are read-only, and as private as its copy. */
	if (!(status.st_mode & S_IWUSR) && S_ISREG(status.st_mode))
		return 0;

	mode_t mode = (status.st_mode & ACCESSPERMS) | S_IRGRP;

	if (S_ISDIR(status.st_mode))
		mode |= S_IXGRP | (passes_it_on ? S_ISGID : 0);
	return fchown(fd, (uid_t)-1, group) < 0 || fchmod(fd, mode) < 0 ? op_errno() : 0;
}

/* @depth is 2 in samples/. */
static bool is_oprofiles(int dir_fd, const char *name, int depth)
{
	return depth > 1 ? odb_is_heirloom(dir_fd, name) : odb_is_heirloom_part(name);
}

/* A directory, and what matches @pattern down to @depth. */
/* NOLINTNEXTLINE(misc-no-recursion) */
static int give_tree(int dir_fd, const char *pattern, int depth, gid_t group, bool passes_it_on)
{
	OP_AUTO(op_closedirp) DIR *dir = depth ? op_list_directory(dir_fd, ".") : NULL;
	int err = give(dir_fd, group, passes_it_on);

	for (const struct dirent *entry; !err && dir && (entry = readdir(dir));) {
		OP_AUTO(op_closep)
		int fd = fnmatch(pattern, entry->d_name, FNM_PERIOD) ||
					 is_oprofiles(dir_fd, entry->d_name, depth)
				 ? -1
				 : openat(dir_fd, entry->d_name,
					  O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);

		if (fd >= 0)
			err = give_tree(fd, pattern, depth - 1, group, passes_it_on);
	}
	return err;
}

static bool holds_only_the_store(int dir_fd)
{
	static const char *const ours[] = {
		".",	   "..",	  ODB_SAMPLES_DIR,  ODB_IMAGES_DIR, "lock",
		"control", ODB_DUMP_MARK, ODB_REQUEST_PIPE, "lost+found"
	};
	OP_AUTO(op_closedirp) DIR *dir = op_list_directory(dir_fd, ".");

	for (const struct dirent *entry; dir && (entry = readdir(dir));) {
		size_t i = 0;

		while (i < OP_COUNT_OF(ours) && strcmp(entry->d_name, ours[i]) != 0)
			i++;
		if (i == OP_COUNT_OF(ours))
			return false;
	}
	return dir;
}

/* The session directory may be someone's home. The lock in it stays ours, or anyone could take it.
 */
static int give_top(const struct odb_store *store, gid_t group)
{
	struct stat status;

	if (fstat(store->dir_fd, &status) < 0 || fchmod(store->lock_fd, S_IRUSR | S_IWUSR) < 0)
		return op_errno();
	if ((status.st_mode & S_IXOTH) || (status.st_gid == group && (status.st_mode & S_IXGRP)))
		return 0;
	if (status.st_uid == geteuid() && !(status.st_mode & S_IWGRP) &&
	    holds_only_the_store(store->dir_fd))
		return give(store->dir_fd, group, false);
	if (group != getegid())
		op_warn(&store->warner, "%s is not ours alone, so let the group into it yourself",
			store->path);
	return 0;
}

int odb_store_share(struct odb_store *store, uint32_t group, struct op_error *error)
{
	bool is_shared = group != ODB_NO_GROUP;
	gid_t reader = is_shared ? group : getegid();
	struct stat mark;
	bool was_shared = !fstatat(store->samples_fd, MARK, &mark, AT_SYMLINK_NOFOLLOW);
	int err = 0;

	if (is_shared ? !was_shared || mark.st_gid != group || group == getegid() : was_shared) {
		/* The mark has our own group until the work is done. */
		OP_AUTO(op_closep)
		int fd = openat(store->samples_fd, MARK,
				O_WRONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC, S_IRUSR | S_IWUSR);

		err = fd < 0 || fchown(fd, (uid_t)-1, getegid()) < 0
			      ? op_errno()
			      : give_tree(store->samples_fd, "*", 2, reader, is_shared);
		if (!err)
			err = give_tree(store->images_fd, "*.symbols", 1, reader, is_shared);
		if (!err)
			err = give_top(store, reader);
		if (!err && (is_shared ? fchown(fd, (uid_t)-1, group)
				       : unlinkat(store->samples_fd, MARK, 0)) < 0)
			err = op_errno();
	}
	if (err)
		return op_fail_system(error, err, "cannot change the group of %s", store->path);
	store->group = group;
	return 0;
}

int odb_store_share_again(struct odb_store *store, struct op_error *error)
{
	if (store->group == ODB_NO_GROUP)
		return 0;
	unlinkat(store->samples_fd, MARK, 0);
	return odb_store_share(store, store->group, error);
}
