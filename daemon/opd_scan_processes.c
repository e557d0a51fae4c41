#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/mman.h>

#include "daemon/opd_anon.h"
#include "daemon/opd_procfs.h"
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
	if (op_read_file(scan->dir_fd, path, OPD_LARGEST_MAPS, &scan->text))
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

typedef OP_ARRAY(struct op_mmap) mmap_list;

static void mmaps_free(mmap_list *mmaps)
{
	op_array_free(mmaps);
}

/* Anonymous code that lies before a file's later parts may be a copy of its earlier ones. Announce
 * these first, as the loader did; the recorder compares the bytes before it believes them. */
static bool guess_original(const struct op_mmap *anon, const struct op_mmap *next_file,
			   struct op_mmap *original)
{
	uint64_t distance = next_file->start - anon->start;

	*original = *next_file;
	original->start = anon->start;
	original->size = anon->size;
	original->offset -= distance;
	return next_file->offset && distance <= next_file->offset + OPD_WIDEST_SEGMENT_GAP;
}

/* The code in the text of a maps file, lowest first. */
static int list_code(char *text, mmap_list *code)
{
	OP_AUTO(mmaps_free) mmap_list anon = { 0 };
	struct op_mmap original;
	struct op_mmap mmap;

	for (char *line; (line = strsep(&text, "\n"));) {
		if (!opd_procfs_mapping(line, &mmap))
			continue;
		if (opd_anon_matches(mmap.path)) {
			if ((mmap.prot & PROT_EXEC) && !op_array_push(&anon, mmap))
				return -ENOMEM;
			continue;
		}
		OP_FOR_EACH (region, &anon)
			if ((guess_original(region, &mmap, &original) &&
			     !op_array_push(code, original)) ||
			    !op_array_push(code, *region))
				return -ENOMEM;
		anon.count = 0;
		if ((mmap.prot & PROT_EXEC) && !op_array_push(code, mmap))
			return -ENOMEM;
	}
	OP_FOR_EACH (region, &anon)
		if (!op_array_push(code, *region))
			return -ENOMEM;
	return 0;
}

static int scan_mappings(struct scan *scan, uint32_t tid)
{
	OP_AUTO(mmaps_free) mmap_list code = { 0 };
	struct op_record record = record_of(scan, PERF_RECORD_MMAP2, tid);
	char program[PATH_MAX] = "";
	char link[48];

	if (list_code(read_task_file(scan, tid, "maps"), &code))
		return -ENOMEM;
	snprintf(link, sizeof(link), "task/%u/exe", tid);
	if (readlinkat(scan->dir_fd, link, program, sizeof(program) - 1) > 0) {
		OP_FOR_EACH (mmap, &code) {
			if (strcmp(mmap->path, program) != 0)
				continue;
			record.mmap = *mmap;
			memmove(code.items + 1, code.items,
				(size_t)(mmap - code.items) * sizeof(*mmap));
			code.items[0] = record.mmap;
			break;
		}
	}
	OP_FOR_EACH (mmap, &code) {
		record.mmap = *mmap;
		record.mmap.path = op_pool_intern(&scan->findings->strings, mmap->path);
		if (!record.mmap.path || opd_findings_add(scan->findings, record))
			return -ENOMEM;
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
