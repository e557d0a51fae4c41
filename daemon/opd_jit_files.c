#include "daemon/opd_jit_files.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/stat.h>

#include "daemon/opd_procfs.h"
#include "daemon/opd_user.h"
#include "libop/base/cleanup.h"
#include "libop/base/file.h"

#define MAP_DIRECTORY "/tmp"

enum { LARGEST_STATUS = 1 << 20 };

void opd_jit_process_open(struct opd_jit_process *process, uint32_t pid)
{
	/* Without privileges we sample only our own processes. */
	uint32_t user = geteuid() ? geteuid() : OPD_STRANGER;

	*process = (struct opd_jit_process){ pid,
					     pid,
					     user,
					     OPD_STRANGER,
					     opd_procfs_open(pid, "", O_PATH | O_DIRECTORY),
					     .tmp_fd = -1 };
}

void opd_jit_process_close(struct opd_jit_process *process)
{
	op_closep(&process->proc_fd);
	op_closep(&process->tmp_fd);
}

bool opd_jit_process_exists(const struct opd_jit_process *process)
{
	struct stat status;

	return !fstatat(process->proc_fd, "status", &status, 0);
}

/* The last number on the line that starts with @label: the innermost pid, or the id for files. */
static void take_last_number(const char *status, const char *label, uint32_t *ret)
{
	const char *line = strstr(status, label);
	const char *last = line ? memrchr(line, '\t', strcspn(line + 1, "\n") + 1) : NULL;

	if (last)
		*ret = (uint32_t)strtoul(last + 1, NULL, 10);
}

static void find_tmp(struct opd_jit_process *process)
{
	OP_AUTO(opd_disguise_end) struct opd_disguise disguise = { 0 };
	OP_AUTO(op_closep) int root_fd = openat(process->proc_fd, "root", O_PATH | O_CLOEXEC);

	if (root_fd < 0 || opd_disguise_begin(&disguise, process->user, process->group))
		return;

	OP_AUTO(op_closep)
	int fd = op_open_resolving(root_fd, MAP_DIRECTORY, O_PATH | O_DIRECTORY,
				   RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS);
	struct stat found;
	struct stat other;

	opd_disguise_end(&disguise);
	if (fd < 0 || fstat(fd, &found) < 0 ||
	    (!fstat(process->tmp_fd, &other) && op_is_same_file(&found, &other)))
		return;
	op_closep(&process->tmp_fd);
	process->has_our_tmp = !stat(MAP_DIRECTORY, &other) && op_is_same_file(&found, &other);
	if (!process->has_our_tmp)
		process->tmp_fd = opd_unpin_mount(op_take_fd(&fd));
}

void opd_jit_process_inspect(struct opd_jit_process *process)
{
	OP_AUTO(op_buffer_free) struct op_buffer text = { 0 };

	if (op_read_file(process->proc_fd, "status", LARGEST_STATUS, &text))
		return;

	const char *status = op_buffer_text(&text);

	take_last_number(status, "\nUid:", &process->user);
	take_last_number(status, "\nGid:", &process->group);
	take_last_number(status, "\nNSpid:", &process->inner_pid);
	find_tmp(process);
}

/* Anyone can put a file in /tmp, so another user's says nothing about this process. */
static int open_if_theirs(const struct opd_jit_process *process, int path_fd)
{
	struct opd_stamp stamp;
	uint64_t inode;

	if (opd_stamp_file(path_fd, &stamp, &inode) ||
	    (stamp.owner && stamp.owner != process->user))
		return -EPERM;

	int fd = opd_open_located(path_fd);

	return fd < 0 ? -EPERM : fd;
}

static int open_map(const struct opd_jit_process *process, int dir_fd, uint32_t pid)
{
	char path[48];

	snprintf(path, sizeof(path), "%sperf-%u.map", dir_fd < 0 ? MAP_DIRECTORY "/" : "", pid);

	OP_AUTO(op_closep) int fd = openat(dir_fd, path, O_PATH | O_NOFOLLOW | O_CLOEXEC);

	return fd < 0 ? -ENOENT : open_if_theirs(process, fd);
}

int opd_jit_open_map(const struct opd_jit_process *process)
{
	OP_AUTO(opd_disguise_end) struct opd_disguise disguise = { 0 };

	if (opd_disguise_begin(&disguise, process->user, process->group))
		return -ENOENT;

	int fd = process->tmp_fd >= 0 || process->has_our_tmp
			 ? open_map(process, process->tmp_fd, process->inner_pid)
			 : -ENOENT;
	bool has_tried_ours = process->has_our_tmp && process->inner_pid == process->pid;

	/* Where scripts for other profilers put a container's map. */
	return fd == -ENOENT && !has_tried_ours ? open_map(process, -1, process->pid) : fd;
}

int opd_jit_open_dump(const struct opd_jit_process *process, const struct opd_jit_dump *dump)
{
	OP_AUTO(opd_disguise_end) struct opd_disguise disguise = { 0 };
	struct opd_found found;

	/* A child has its parent's mapping of the parent's file. */
	if (dump->pid != process->pid && dump->pid != process->inner_pid &&
	    opd_jit_process_exists(process))
		return -ENOENT;

	OP_AUTO(op_closep) int fd = opd_locate(dump->path, &dump->sighting, &found);

	if (fd < 0)
		return -ENOENT;
	fd = opd_unpin_mount(fd);
	return opd_disguise_begin(&disguise, process->user, process->group)
		       ? -EPERM
		       : open_if_theirs(process, fd);
}
