#include "libopagent/dump_file.h"

#include <elf.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "libop/base/cleanup.h"
#include "libop/base/clock.h"
#include "libop/base/error.h"
#include "libop/jit/jitdump.h"

#if defined(__x86_64__)
#define MACHINE EM_X86_64
#elif defined(__aarch64__)
#define MACHINE EM_AARCH64
#else
#define MACHINE EM_NONE
#endif

#define PREFIX "jit-"

enum {
	LARGEST_FILE = 512 << 20,
	BLOCK = 4096,
	LAST_WORD = sizeof(struct op_jitdump_record) + sizeof(struct op_jitdump_load) + 1,
	/* A recorder may come to the file of a brief process only after its end. */
	SECONDS_KEPT = 60,
};

/* A program may close descriptors that it does not know, and get their numbers again. */
static bool is_still_ours(const struct dump_file *file)
{
	struct stat status;

	return !fstat(file->fd, &status) && status.st_dev == file->device &&
	       status.st_ino == file->inode;
}

static int make_room(struct dump_file *file, uint64_t end)
{
	struct rlimit limit = { .rlim_cur = RLIM_INFINITY };

	getrlimit(RLIMIT_FSIZE, &limit);
	/* Writing beyond the process's limit would kill it. */
	if (end > LARGEST_FILE || end > limit.rlim_cur)
		return -EFBIG;
	if (end <= file->reserved)
		return 0;
	end = MIN(roundup(end, (uint64_t)BLOCK), limit.rlim_cur);
	if (TEMP_FAILURE_RETRY(fallocate(file->fd, FALLOC_FL_KEEP_SIZE, (off_t)file->reserved,
					 (off_t)(end - file->reserved))) &&
	    (errno == ENOSPC || errno == EDQUOT))
		return -errno;
	file->reserved = end;
	return 0;
}

int dump_file_append(struct dump_file *file, struct op_cursor records, bool is_last_word)
{
	uint64_t start = file->size;
	int err = is_still_ours(file) ? file->damage : -EBADF;

	if (!err)
		err = make_room(file, start + records.left + (is_last_word ? 0 : LAST_WORD));
	while (!err && records.left) {
		ssize_t done = TEMP_FAILURE_RETRY(
			pwrite(file->fd, records.next, records.left, (off_t)file->size));

		if (done <= 0) {
			err = done ? op_errno() : -EIO;
			file->damage = file->size > start ? err : 0;
		} else {
			op_cursor_take(&records, (size_t)done, 1);
			file->size += (size_t)done;
		}
	}
	return err;
}

/* The user's own directory. Anyone can have put something else under its name. */
static DIR *open_directory(void)
{
	const char *parent = secure_getenv("TMPDIR");
	OP_AUTO(op_freep) char *path = NULL;
	struct stat status;

	if (asprintf(&path, "%s/.opagent-%u", parent && *parent ? parent : "/tmp", geteuid()) < 0) {
		path = NULL;
		return NULL;
	}
	mkdir(path, S_IRWXU);

	OP_AUTO(op_closep) int fd = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);

	if (fd < 0 || fstat(fd, &status) || status.st_uid != geteuid() ||
	    (status.st_mode & (S_IRWXG | S_IRWXO)))
		return NULL;

	DIR *directory = fdopendir(fd);

	if (directory)
		op_take_fd(&fd);
	return directory;
}

/* A file is locked for as long as its process lives. */
static void remove_abandoned(DIR *directory)
{
	for (const struct dirent *entry; (entry = readdir(directory));) {
		struct stat status;

		if (strncmp(entry->d_name, PREFIX, strlen(PREFIX)) != 0 ||
		    fstatat(dirfd(directory), entry->d_name, &status, AT_SYMLINK_NOFOLLOW) ||
		    !S_ISREG(status.st_mode) || status.st_mtime + SECONDS_KEPT > time(NULL))
			continue;

		OP_AUTO(op_closep)
		int fd = openat(dirfd(directory), entry->d_name, O_RDWR | O_NOFOLLOW | O_CLOEXEC);

		if (fd >= 0 && !flock(fd, LOCK_EX | LOCK_NB))
			unlinkat(dirfd(directory), entry->d_name, 0);
	}
}

/* Make the empty file @created, which this closes, the process's own. */
static int begin(struct dump_file *ret, int created)
{
	OP_AUTO(op_closep) int original = created;
	/* Not in the place of a standard stream that is closed, where output would end up in it. */
	OP_AUTO(op_closep) int fd = fcntl(original, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
	struct op_jitdump_header header = {
		OP_JITDUMP_MAGIC, 1, sizeof(header), MACHINE, .pid = (uint32_t)getpid(),
		.time = op_now()
	};
	struct stat status;

	/* The recorder reads it as the process's user, who may change. The directory hides it. */
	if (fd < 0 || fchmod(fd, S_IRUSR | S_IWUSR | S_IRGRP | S_IROTH) || fstat(fd, &status))
		return op_errno();
	flock(fd, LOCK_EX | LOCK_NB);

	struct dump_file file = { getpid(), fd, .device = status.st_dev, .inode = status.st_ino };
	int err = dump_file_append(&file, op_cursor_over(&header, sizeof(header)), false);

	if (err)
		return err;

	void *marker = mmap(NULL, sizeof(header), PROT_READ | PROT_EXEC, MAP_PRIVATE, fd, 0);

	if (marker == MAP_FAILED)
		return op_errno();
	madvise(marker, sizeof(header), MADV_DONTFORK);
	op_take_fd(&fd);
	*ret = file;
	return 0;
}

static bool open_on_disk(struct dump_file *file)
{
	OP_AUTO(op_closedirp) DIR *directory = open_directory();
	char name[64];

	if (!directory)
		return false;
	remove_abandoned(directory);
	/* The pid alone comes again: after an exec, and in containers that share the directory. */
	snprintf(name, sizeof(name), PREFIX "%d.dump.%" PRIx64, getpid(), op_now());

	int fd = openat(dirfd(directory), name, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC,
			S_IRUSR | S_IWUSR);

	if (fd >= 0 && begin(file, fd))
		unlinkat(dirfd(directory), name, 0);
	return file->pid;
}

int dump_file_open(struct dump_file *file)
{
	char name[64];

	if (open_on_disk(file))
		return 0;
	/* Recorders go by what follows the last slash. */
	snprintf(name, sizeof(name), "opagent/" PREFIX "%d.dump", getpid());

	int fd = memfd_create(name, MFD_CLOEXEC);

	return fd < 0 ? op_errno() : begin(file, fd);
}

void dump_file_drop(struct dump_file *file)
{
	if (file->pid && is_still_ours(file))
		close(file->fd);
	*file = (struct dump_file){ 0 };
}
