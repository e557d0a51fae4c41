#include "daemon/opd_mailbox.h"

#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>

#include "libop/base/cleanup.h"
#include "libop/base/file.h"

#define REQUEST "do_jitconv"

static bool has(const struct opd_mailbox *mailbox, const char *name)
{
	struct stat status;

	return !fstatat(mailbox->store->dir_fd, name, &status, AT_SYMLINK_NOFOLLOW);
}

/* Others may be able to write to the session directory, and to put a file of theirs there. */
static int make_pipe(int dir_fd)
{
	struct stat status;

	if (mkfifoat(dir_fd, ODB_REQUEST_PIPE, S_IRUSR | S_IWUSR) < 0)
		return -1;

	/* Being a writer too, we never see its end. */
	OP_AUTO(op_closep)
	int fd = openat(dir_fd, ODB_REQUEST_PIPE,
			O_RDWR | O_NONBLOCK | O_NOFOLLOW | O_NOCTTY | O_CLOEXEC);

	if (fd < 0 || fstat(fd, &status) < 0 || !S_ISFIFO(status.st_mode) ||
	    status.st_uid != geteuid())
		return -1;
	return op_take_fd(&fd);
}

static bool make_mark(int dir_fd)
{
	OP_AUTO(op_closep)
	int fd = openat(dir_fd, ODB_DUMP_MARK, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
			OP_FILE_MODE);

	if (fd < 0)
		return errno == EEXIST;
	/* On a full disk an empty one will do. */
	op_write_all(fd, "1\n", 2);
	return true;
}

static void remove_files(int dir_fd)
{
	unlinkat(dir_fd, ODB_DUMP_MARK, 0);
	unlinkat(dir_fd, ODB_REQUEST_PIPE, 0);
}

struct opd_mailbox opd_mailbox_open(const struct odb_store *store)
{
	struct opd_mailbox mailbox = { store, .pipe_fd = -1 };

	remove_files(store->dir_fd);
	opd_mailbox_note_dump(&mailbox);
	return mailbox;
}

void opd_mailbox_close(struct opd_mailbox *mailbox)
{
	remove_files(mailbox->store->dir_fd);
	op_closep(&mailbox->pipe_fd);
}

bool opd_mailbox_read(struct opd_mailbox *mailbox)
{
	char text[PIPE_BUF];
	ssize_t size = read(mailbox->pipe_fd, text, sizeof(text));

	return size > 0 && memmem(text, (size_t)size, REQUEST, strlen(REQUEST));
}

/* It takes two looks, so that an rm -r at work can finish. */
bool opd_mailbox_wants_dump(struct opd_mailbox *mailbox)
{
	bool lacked_mark = mailbox->lacks_mark;
	uint64_t now = op_now();

	if (now < mailbox->due_at || mailbox->has_failed)
		return false;
	mailbox->due_at = now + ODB_REMOVAL_GRACE;
	mailbox->lacks_mark = !has(mailbox, ODB_DUMP_MARK) && odb_store_is_whole(mailbox->store);
	return lacked_mark && mailbox->lacks_mark;
}

void opd_mailbox_note_dump(struct opd_mailbox *mailbox)
{
	int dir_fd = mailbox->store->dir_fd;

	if (!odb_store_is_whole(mailbox->store))
		return;
	if (!has(mailbox, ODB_REQUEST_PIPE)) {
		op_closep(&mailbox->pipe_fd);
		mailbox->pipe_fd = make_pipe(dir_fd);
	}
	mailbox->has_failed = !make_mark(dir_fd);
	mailbox->lacks_mark = false;
}
