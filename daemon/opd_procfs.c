#include "daemon/opd_procfs.h"

#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "libop/base/cleanup.h"
#include "libop/base/clock.h"
#include "libop/base/file.h"

struct task_path {
	char text[96];
};

static struct task_path path_of(uint32_t task, const char *name)
{
	struct task_path path;

	snprintf(path.text, sizeof(path.text), "/proc/%u/%s", task, name);
	return path;
}

int opd_procfs_open(uint32_t task, const char *name, int flags)
{
	return open(path_of(task, name).text, flags | O_CLOEXEC);
}

char *opd_procfs_read(uint32_t task, const char *name, struct op_buffer *buffer)
{
	if (op_read_file(AT_FDCWD, path_of(task, name).text, OPD_LARGEST_MAPS, buffer))
		return NULL;
	buffer->data[buffer->size] = '\0';
	return buffer->data;
}

static uint64_t time_of_ticks(uint64_t ticks)
{
	uint64_t since_boot = ticks * (OP_SECOND / (uint64_t)sysconf(_SC_CLK_TCK));
	uint64_t offset = op_clock_offset(CLOCK_BOOTTIME);

	return since_boot > offset ? since_boot - offset : 0;
}

/* Parse "TID (COMM) STATE PPID ...", in which COMM may hold anything. */
bool opd_procfs_task(char *text, struct opd_task *task)
{
	enum { STATE = 3, PARENT = 4, FLAGS = 9, START_TIME = 22 };
	char *open = text ? strchr(text, '(') : NULL;
	char *rest = text ? strrchr(text, ')') : NULL;

	if (!open || !rest || rest < open || rest[1] != ' ')
		return false;
	*rest = '\0';
	rest += 2;
	*task = (struct opd_task){ .comm = open + 1, .is_held_up = *rest == 'D' };
	for (int number = STATE; number <= START_TIME; number++) {
		const char *field = strsep(&rest, " ");

		if (!field)
			return false;
		if (number == PARENT)
			task->parent = (uint32_t)strtoul(field, NULL, 10);
		else if (number == FLAGS)
			task->flags = strtoull(field, NULL, 10);
		else if (number == START_TIME)
			task->start_time = time_of_ticks(strtoull(field, NULL, 10));
	}

	/* Only /proc puts a worker's current queue after its name. */
	char *colon = strchr(open, ':');

	if (colon && (task->flags & OPD_TASK_WORKQUEUE_WORKER))
		colon[strcspn(colon, "+-")] = '\0';
	return true;
}

/* The only escape in a maps file is that of the newline. */
static void unescape(char *path)
{
	for (char *escape; (escape = strstr(path, "\\012")); path = escape + 1) {
		*escape = '\n';
		memmove(escape + 1, escape + 4, strlen(escape + 4) + 1);
	}
}

/* Parse "START-END rwxp OFFSET MAJOR:MINOR INODE PATH". */
bool opd_procfs_mapping(char *line, struct op_mmap *mmap)
{
	*mmap = (struct op_mmap){ .start = strtoull(line, &line, 16) };
	if (*line != '-')
		return false;
	mmap->size = strtoull(line + 1, &line, 16) - mmap->start;
	if (strnlen(line, 5) < 5)
		return false;
	mmap->prot = line[3] == 'x' ? PROT_EXEC : 0;
	mmap->flags = line[4] == 's' ? MAP_SHARED : MAP_PRIVATE;
	mmap->offset = strtoull(line + 5, &line, 16);
	mmap->major = (uint32_t)strtoul(line, &line, 16);
	if (*line != ':')
		return false;
	mmap->minor = (uint32_t)strtoul(line + 1, &line, 16);
	mmap->inode = strtoull(line, &line, 10);
	line += strspn(line, " ");
	unescape(line);
	/* As the kernel does in its records. */
	mmap->path = strlen(line) < PATH_MAX ? line : "//toolong";
	return true;
}

bool opd_procfs_peek(int memory_fd, uint64_t address, void *bytes, size_t size)
{
	return pread(memory_fd, bytes, size, (off_t)address) == (ssize_t)size;
}
