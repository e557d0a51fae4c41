#include <fcntl.h>
#include <limits.h>
#include <string.h>

#include "daemon/opd_scan.h"
#include "libop/base/cleanup.h"
#include "libop/base/clock.h"
#include "libop/base/file.h"
#include "libop/base/map.h"
#include "libop/base/parse.h"

enum {
	/* The kernel's task flags. */
	TASK_EXITING = 0x4,
	TASK_WORKQUEUE_WORKER = 0x20,
	TASK_KERNEL_THREAD = 0x200000,

	LARGEST_MAPS = 256 << 20,
	MOST_PASSES = 4,
};

struct scan {
	struct opd_findings *findings;
	struct op_buffer text;
	struct op_map seen;
	/* Turns time since boot into our clock. */
	uint64_t boot_offset;
	/* The process at hand. */
	int dir_fd;
	uint32_t pid;
	uint64_t time;
};

struct task {
	const char *comm;
	uint32_t parent;
	uint64_t flags;
	uint64_t start_ticks;
};

/* Parse "TID (COMM) STATE PPID ...", in which COMM may hold anything. */
static bool parse_stat(char *text, struct task *task)
{
	enum { STATE = 3, PARENT = 4, FLAGS = 9, START_TIME = 22 };
	char *open = strchr(text, '(');
	char *rest = strrchr(text, ')');

	if (!open || !rest || rest < open || rest[1] != ' ')
		return false;
	*rest = '\0';
	rest += 2;
	*task = (struct task){ .comm = open + 1 };
	for (int number = STATE; number <= START_TIME; number++) {
		const char *field = strsep(&rest, " ");

		if (!field)
			return false;
		if (number == PARENT)
			task->parent = (uint32_t)strtoul(field, NULL, 10);
		else if (number == FLAGS)
			task->flags = strtoull(field, NULL, 10);
		else if (number == START_TIME)
			task->start_ticks = strtoull(field, NULL, 10);
	}

	/* Only /proc puts a worker's current queue after its name. */
	char *colon = strchr(open, ':');

	if (colon && (task->flags & TASK_WORKQUEUE_WORKER))
		colon[strcspn(colon, "+-")] = '\0';
	return true;
}

/* The file's text, good until the next call; NULL if the task has gone or is not ours to see. */
static char *read_task_file(struct scan *scan, uint32_t tid, const char *name)
{
	char path[48];

	snprintf(path, sizeof(path), "task/%u/%s", tid, name);
	if (op_read_file(scan->dir_fd, path, LARGEST_MAPS, &scan->text))
		return NULL;
	scan->text.data[scan->text.size] = '\0';
	return scan->text.data;
}

static bool read_task(struct scan *scan, uint32_t tid, struct task *task)
{
	char *text = read_task_file(scan, tid, "stat");

	return text && parse_stat(text, task);
}

static struct op_record record_of(const struct scan *scan, uint32_t type, uint32_t tid)
{
	return (struct op_record){ .type = type, .pid = scan->pid, .tid = tid, .time = scan->time };
}

/* The only escape in a maps file is that of the newline. */
static void unescape(char *path)
{
	for (char *escape; (escape = strstr(path, "\\012")); path = escape + 1) {
		*escape = '\n';
		memmove(escape + 1, escape + 4, strlen(escape + 4) + 1);
	}
}

/* Parse "START-END rwxp OFFSET MAJOR:MINOR INODE PATH". Returns false unless it is code. */
static bool parse_mapping(char *line, struct op_mmap *mmap)
{
	mmap->start = strtoull(line, &line, 16);
	if (*line != '-')
		return false;
	mmap->size = strtoull(line + 1, &line, 16) - mmap->start;
	if (strnlen(line, 5) < 5 || line[3] != 'x')
		return false;
	mmap->offset = strtoull(line + 5, &line, 16);
	mmap->major = (uint32_t)strtoul(line, &line, 16);
	if (*line != ':')
		return false;
	mmap->minor = (uint32_t)strtoul(line + 1, &line, 16);
	mmap->inode = strtoull(line, &line, 10);
	line += strspn(line, " ");
	unescape(line);
	mmap->path = line;
	return true;
}

static int scan_mappings(struct scan *scan, uint32_t tid)
{
	struct opd_findings *findings = scan->findings;
	size_t first = findings->records.count;
	char *text = read_task_file(scan, tid, "maps");
	char program[PATH_MAX] = "";
	char link[48];

	snprintf(link, sizeof(link), "task/%u/exe", tid);

	bool seeks_program = readlinkat(scan->dir_fd, link, program, sizeof(program) - 1) > 0;

	for (char *line; (line = strsep(&text, "\n"));) {
		struct op_record record = record_of(scan, PERF_RECORD_MMAP2, tid);

		if (!parse_mapping(line, &record.mmap))
			continue;
		record.mmap.path = op_pool_intern(&findings->strings, record.mmap.path);
		if (!record.mmap.path || opd_findings_add(findings, record))
			return -ENOMEM;
		if (seeks_program && !strcmp(record.mmap.path, program)) {
			struct op_record *last =
				&findings->records.items[findings->records.count - 1];

			record = *last;
			*last = findings->records.items[first];
			findings->records.items[first] = record;
			seeks_program = false;
		}
	}
	return 0;
}

static int scan_threads(struct scan *scan, struct op_record process)
{
	OP_AUTO(op_closedirp) DIR *dir = op_list_directory(scan->dir_fd, "task");
	uint32_t living = 0;

	for (const struct dirent *entry; dir && (entry = readdir(dir));) {
		struct task task;
		uint64_t tid;

		/* One that is on its way out may have had its EXIT record already. */
		if (!op_parse_number(entry->d_name, INT_MAX, &tid) ||
		    !read_task(scan, (uint32_t)tid, &task) || (task.flags & TASK_EXITING))
			continue;

		struct op_record comm = record_of(scan, PERF_RECORD_COMM, (uint32_t)tid);

		comm.comm = op_pool_intern(&scan->findings->strings, task.comm);
		if (!comm.comm || (!living && opd_findings_add(scan->findings, process)) ||
		    opd_findings_add(scan->findings, comm))
			return -ENOMEM;
		if (!living)
			living = (uint32_t)tid;
	}
	/* Through a living thread, since the maps of a main thread that has left read as empty. */
	return living && !process.process.is_kernel_thread ? scan_mappings(scan, living) : 0;
}

static int scan_process(struct scan *scan, int proc_fd, uint32_t pid)
{
	char name[16];
	struct task leader;

	snprintf(name, sizeof(name), "%u", pid);

	OP_AUTO(op_closep) int dir_fd = openat(proc_fd, name, O_PATH | O_DIRECTORY | O_CLOEXEC);

	scan->dir_fd = dir_fd;
	scan->pid = pid;
	scan->time = op_now();
	if (dir_fd < 0 || !read_task(scan, pid, &leader))
		return 0;

	struct op_record process = record_of(scan, OP_RECORD_PROCESS, pid);
	uint64_t since_boot = leader.start_ticks * (OP_SECOND / (uint64_t)sysconf(_SC_CLK_TCK));

	process.process.parent = leader.parent;
	process.process.is_kernel_thread = leader.flags & TASK_KERNEL_THREAD;
	process.process.start_time =
		since_boot > scan->boot_offset ? since_boot - scan->boot_offset : 0;
	return scan_threads(scan, process);
}

/* Returns how many processes were new, or -errno. */
static int scan_unseen(struct scan *scan, int proc_fd)
{
	OP_AUTO(op_closedirp) DIR *dir = op_list_directory(proc_fd, ".");
	uint64_t pid;
	int count = 0;

	if (!dir)
		return op_errno();
	for (const struct dirent *entry; (entry = readdir(dir));) {
		if (!op_parse_number(entry->d_name, INT_MAX, &pid) || op_map_get(&scan->seen, pid))
			continue;
		if (op_map_put(&scan->seen, pid, scan) ||
		    scan_process(scan, proc_fd, (uint32_t)pid))
			return -ENOMEM;
		count++;
	}
	return count;
}

static void scan_free(struct scan *scan)
{
	op_buffer_free(&scan->text);
	op_map_free(&scan->seen);
}

int opd_scan_processes(struct opd_findings *findings, int proc_fd, uint32_t pid)
{
	OP_AUTO(scan_free)
	struct scan scan = { .findings = findings, .boot_offset = op_clock_offset(CLOCK_BOOTTIME) };
	struct op_record done = { .type = OP_RECORD_SCAN_DONE, .scan.started = op_now() };
	int found = 1;

	if (pid)
		return scan_process(&scan, proc_fd, pid);
	/* A child forked before its parent was read inherits nothing, and its pid may be one that
	 * the listing has passed. */
	for (int pass = 0; pass < MOST_PASSES && found > 0; pass++)
		found = scan_unseen(&scan, proc_fd);
	done.time = op_now();
	return found < 0 ? found : opd_findings_add(findings, done);
}
