#include "utils/oparchive/archive.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "libop/base/cleanup.h"
#include "libop/base/file.h"
#include "libop/symbols/object.h"
#include "utils/oparchive/tree.h"
#include "utils/profile/path.h"

#define SCRATCH OP_SCRATCH_PREFIX "archive"

#define ADVICE "; nothing was changed, so choose another directory or remove this one"

static int make_directories(struct archive *archive)
{
	const char *path = archive->path;

	for (size_t length = 1; length <= strlen(path); length++) {
		if (path[length] && path[length] != '/')
			continue;

		OP_AUTO(op_freep) char *start = strndup(path, length);
		int err = !start ? -ENOMEM : mkdir(start, S_IRWXU) < 0 ? op_errno() : 0;

		if (err && err != -EEXIST)
			return err;
		if (!err && op_array_push(&archive->made, start))
			start = NULL;
	}
	return 0;
}

/* Whatever is there is ours, or of a writer that died. */
static int make_scratch(struct archive *archive)
{
	op_closep(&archive->scratch_fd);
	tree_remove(archive->dir_fd, SCRATCH);
	if (mkdirat(archive->dir_fd, SCRATCH, S_IRWXU) < 0)
		return op_errno();
	archive->scratch_fd = tree_open_parent(archive->dir_fd, "/" SCRATCH "/", false);
	return archive->scratch_fd < 0 ? archive->scratch_fd : 0;
}

int archive_open(struct archive *archive, const char *path, struct op_error *error)
{
	struct stat own;
	struct stat root;

	archive->path = path;

	int err = make_directories(archive);

	if (err)
		return op_fail_system(error, err, "cannot create %s", path);
	archive->dir_fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (archive->dir_fd < 0 || fstat(archive->dir_fd, &own) < 0)
		return op_fail_system(error, op_errno(), "cannot open %s", path);
	if (!stat("/", &root) && op_is_same_file(&own, &root))
		return op_fail(error, -EINVAL, "the archive cannot be /, where the originals are");
	/* Some network file systems cannot lock a directory. */
	if (flock(archive->dir_fd, LOCK_EX | LOCK_NB) < 0 && errno == EWOULDBLOCK)
		return op_fail(error, -EBUSY, "another oparchive is writing to %s", path);
	err = make_scratch(archive);
	return err ? op_fail_system(error, err, "cannot write to %s", path) : 0;
}

void archive_free(struct archive *archive)
{
	if (archive->scratch_fd >= 0)
		tree_remove(archive->dir_fd, SCRATCH);
	op_closep(&archive->scratch_fd);
	op_closep(&archive->dir_fd);
	/* Only those go that have stayed empty. */
	while (archive->made.count) {
		OP_AUTO(op_freep) char *path = archive->made.items[--archive->made.count];

		rmdir(path);
	}
	op_array_free(&archive->made);
	op_array_free(&archive->listed);
	op_pool_free(&archive->sources);
}

static bool is_within(int dir_fd, const struct stat *outer)
{
	OP_AUTO(op_buffer_free) struct op_buffer path = { 0 };
	struct stat below = { 0 };
	struct stat status;

	op_buffer_printf(&path, ".");
	while (!fstatat(dir_fd, op_buffer_text(&path), &status, 0) &&
	       !op_is_same_file(&status, &below)) {
		if (op_is_same_file(&status, outer))
			return true;
		below = status;
		op_buffer_printf(&path, "/..");
	}
	return false;
}

int archive_keep_out_of(const struct archive *archive, const char *directory,
			struct op_error *error)
{
	struct stat source;
	struct stat own;

	if (archive->dir_fd < 0 || stat(directory, &source) < 0)
		return 0;
	if (is_within(archive->dir_fd, &source))
		return op_fail(error, -EINVAL,
			       "the archive cannot be within %s, which it is made from", directory);
	if (!fstatat(archive->dir_fd, "." ARCHIVE_SAMPLES, &own, 0) &&
	    op_is_same_file(&own, &source))
		return op_fail(error, -EINVAL, "%s cannot be archived into itself", archive->path);
	return 0;
}

static void note_failure(struct archive *archive, int err, const char *home)
{
	if (err && !archive->failure)
		archive->failure =
			err == -ENOMEM ? op_fail_memory(&archive->error)
				       : op_fail_system(&archive->error, err, "cannot write %s%s",
							archive->path, home);
}

void archive_restart(struct archive *archive)
{
	archive->listed.count = 0;
	op_pool_free(&archive->sources);
	if (archive->scratch_fd >= 0)
		note_failure(archive, make_scratch(archive), "");
}

void archive_list(struct archive *archive, const char *path)
{
	if (op_pool_find(&archive->sources, path))
		return;

	const char *kept = op_pool_intern(&archive->sources, path);

	if (!kept || !op_array_push(&archive->listed, kept))
		note_failure(archive, -ENOMEM, "");
}

/* A file that is being added, and where it already is. */
struct addition {
	struct op_cursor bytes;
	/* NULL for a file without an original. */
	const struct stat *original;
	int dir_fd;
	const char *name;
};

static void addition_free(struct addition *addition)
{
	op_closep(&addition->dir_fd);
}

static int write_file(const struct addition *file, int dir_fd, const char *name)
{
	const struct stat *original = file->original;
	mode_t mode = S_IRUSR | (original ? original->st_mode & S_IRWXU : S_IWUSR);
	OP_AUTO(op_closep)
	int fd = openat(dir_fd, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
	int err = fd < 0 ? op_errno() : op_write_all(fd, file->bytes.next, file->bytes.left);

	if (!err && original &&
	    futimens(fd, (struct timespec[]){ { .tv_nsec = UTIME_OMIT }, original->st_mtim }) < 0)
		return op_errno();
	return err || !close(op_take_fd(&fd)) ? err : op_errno();
}

/* Returns 0 also if the home is not free. */
static int add_at(const struct archive *archive, struct addition *file, const char *home)
{
	OP_AUTO(op_closep) int dir_fd = tree_open_parent(archive->scratch_fd, home, true);
	const char *name = path_last(home);
	int err = dir_fd < 0 ? dir_fd : 0;

	/* Not every file system has links. */
	if (!err && (!file->name || linkat(file->dir_fd, file->name, dir_fd, name, 0) < 0))
		err = write_file(file, dir_fd, name);
	if (err == -EEXIST && tree_file_equals(dir_fd, name, file->bytes))
		err = 0;
	if (!err && !file->name) {
		file->dir_fd = op_take_fd(&dir_fd);
		file->name = name;
	}
	return err == -EEXIST || err == -ENOTDIR ? 0 : err;
}

static bool add(struct archive *archive, struct op_cursor bytes, const struct stat *original,
		const char *const homes[2])
{
	OP_AUTO(addition_free) struct addition file = { bytes, original, .dir_fd = -1 };

	if (archive->scratch_fd < 0)
		return true;
	for (size_t i = 0; i < 2 && !archive->failure; i++)
		if (homes[i] && tree_can_hold(homes[i]) && !strstr(homes[i], "/" SCRATCH))
			note_failure(archive, add_at(archive, &file, homes[i]), homes[i]);
	return file.name || archive->failure;
}

bool archive_add(struct archive *archive, const struct op_companion *file)
{
	struct stat status;

	return add(archive, file->bytes, file->path && !stat(file->path, &status) ? &status : NULL,
		   file->homes);
}

int archive_copy(struct archive *archive, int fd, const char *home, const char *other_home)
{
	OP_AUTO(op_unmap_whole_file) struct op_cursor bytes = { 0 };
	struct stat status;
	int err = fstat(fd, &status) < 0 ? op_errno()
		  : status.st_size	 ? op_map_whole_file(fd, &bytes)
					 : 0;

	if (err)
		return err;
	return add(archive, bytes, &status, (const char *[]){ home, other_home }) ? 0 : -EEXIST;
}

/* Whether the session @name has something in the destination that it lacks here. */
static bool has_other_samples(int new_fd, int old_fd, const char *name)
{
	OP_AUTO(op_closedirp) DIR *old = op_list_directory(old_fd, name);
	OP_AUTO(op_closep) int fd = openat(new_fd, name, O_PATH | O_DIRECTORY | O_CLOEXEC);

	for (const struct dirent *entry; fd >= 0 && old && (entry = readdir(old));)
		if (faccessat(fd, entry->d_name, F_OK, AT_SYMLINK_NOFOLLOW) < 0)
			return true;
	return false;
}

/* Samples of two recordings in one session would be added up, or hide each other. */
static int check_sessions(const struct archive *archive, struct op_error *error)
{
	OP_AUTO(op_closep)
	int new_fd = tree_open_parent(archive->scratch_fd, ARCHIVE_SAMPLES "/", false);
	OP_AUTO(op_closep)
	int old_fd = tree_open_parent(archive->dir_fd, ARCHIVE_SAMPLES "/", false);
	OP_AUTO(op_closedirp)
	DIR *dir = new_fd < 0 || old_fd < 0 ? NULL : op_list_directory(new_fd, ".");

	for (const struct dirent *entry; dir && (entry = readdir(dir));)
		if (entry->d_name[0] != '.' && has_other_samples(new_fd, old_fd, entry->d_name))
			return op_fail(error, -EEXIST,
				       "%s already has other samples in the session '%s'" ADVICE,
				       archive->path, entry->d_name);
	return 0;
}

int archive_commit(struct archive *archive, struct op_error *error)
{
	OP_AUTO(op_buffer_free) struct op_buffer home = { 0 };

	if (archive->scratch_fd >= 0 && !archive->failure && syncfs(archive->scratch_fd) < 0)
		note_failure(archive, op_errno(), "");
	if (archive->failure)
		*error = archive->error;
	if (archive->failure || archive->scratch_fd < 0)
		return archive->failure;

	int err = check_sessions(archive, error);

	if (err)
		return err;
	err = tree_check(archive->scratch_fd, archive->dir_fd, &home);
	if (err == -EEXIST)
		return op_fail(error, err, "%s already has another %s" ADVICE, archive->path,
			       op_buffer_text(&home) + 1);
	if (!err)
		err = tree_merge(archive->scratch_fd, archive->dir_fd, &home);
	if (!err && syncfs(archive->dir_fd) < 0)
		err = op_errno();
	return err ? op_fail_system(error, err, "cannot write %s%s", archive->path,
				    op_buffer_text(&home))
		   : 0;
}
