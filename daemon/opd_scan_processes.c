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

enum { MOST_PASSES = 4 };

struct scan {
	struct opd_findings *findings;
	struct op_buffer text;
	struct op_map seen;
	/* The process at hand. */
	int dir_fd;
	uint32_t pid;
	uint64_t time;
};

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

static bool read_task(struct scan *scan, uint32_t tid, struct opd_task *task)
{
	return opd_procfs_task(read_task_file(scan, tid, "stat"), task);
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

/* The code in the text of a maps file, lowest first; and the rest, unless @data is NULL. */
static int list_code(char *text, mmap_list *code, mmap_list *data)
{
	OP_AUTO(mmaps_free) mmap_list anon = { 0 };
	struct op_mmap original;
	struct op_mmap mmap;

	for (char *line; (line = strsep(&text, "\n"));) {
		/* Every process lists that page, but the kernel only emulates its code. */
		if (!opd_procfs_mapping(line, &mmap) || !strcmp(mmap.path, "[vsyscall]"))
			continue;
		if (data && !(mmap.prot & PROT_EXEC) && !op_array_push(data, mmap))
			return -ENOMEM;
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

static int announce(struct scan *scan, struct op_record record, mmap_list *mmaps)
{
	OP_FOR_EACH (mmap, mmaps)
		if (!(mmap->path = op_pool_intern(&scan->findings->strings, mmap->path)))
			return -ENOMEM;
	return opd_findings_add_mappings(scan->findings, record, mmaps->items, mmaps->count);
}

static int scan_mappings(struct scan *scan, uint32_t tid)
{
	OP_AUTO(mmaps_free) mmap_list code = { 0 };
	OP_AUTO(mmaps_free) mmap_list data = { 0 };
	struct op_record record = record_of(scan, PERF_RECORD_MMAP2, tid);
	char program[PATH_MAX] = "";
	char link[48];

	if (list_code(read_task_file(scan, tid, "maps"), &code,
		      scan->findings->with_regions ? &data : NULL))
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
	if (announce(scan, record, &code))
		return -ENOMEM;
	record.misc = PERF_RECORD_MISC_MMAP_DATA;
	return announce(scan, record, &data);
}

static const char *read_cgroups(struct scan *scan, uint32_t tid)
{
	const char *text = read_task_file(scan, tid, "cgroup");

	return text ? op_pool_intern(&scan->findings->strings, text) : NULL;
}

static int scan_threads(struct scan *scan, struct op_record process)
{
	OP_AUTO(op_closedirp) DIR *dir = op_list_directory(scan->dir_fd, "task");
	struct opd_locks *locks = scan->findings->locks;
	bool is_held_up = false;
	uint32_t living = 0;

	for (const struct dirent *entry; dir && (entry = readdir(dir));) {
		struct opd_task task;
		uint64_t tid;

		/* One that is on its way out may have had its EXIT record already. */
		if (!op_parse_number(entry->d_name, INT_MAX, &tid) ||
		    !read_task(scan, (uint32_t)tid, &task) || (task.flags & OPD_TASK_EXITING))
			continue;

		struct op_record comm = record_of(scan, PERF_RECORD_COMM, (uint32_t)tid);

		comm.comm = op_pool_intern(&scan->findings->strings, task.comm);
		if (!living && scan->findings->with_cgroups)
			process.process.cgroups = read_cgroups(scan, (uint32_t)tid);
		if (!comm.comm || (!living && opd_findings_add(scan->findings, process)) ||
		    opd_findings_add(scan->findings, comm))
			return -ENOMEM;
		if (!living)
			living = (uint32_t)tid;
		is_held_up |= task.is_held_up;
	}
	if (!living || process.process.is_kernel_thread ||
	    (is_held_up && locks && opd_locks_is_held(locks, scan->pid, living)))
		return 0;
	/* Through a living thread, since the maps of a main thread that has left read as empty. */
	return scan_mappings(scan, living);
}

static int scan_process(struct scan *scan, int proc_fd, uint32_t pid)
{
	char name[16];
	struct opd_task leader;

	snprintf(name, sizeof(name), "%u", pid);

	OP_AUTO(op_closep) int dir_fd = openat(proc_fd, name, O_PATH | O_DIRECTORY | O_CLOEXEC);

	scan->dir_fd = dir_fd;
	scan->pid = pid;
	scan->time = op_now();
	if (dir_fd < 0 || !read_task(scan, pid, &leader))
		return 0;

	struct op_record process = record_of(scan, OP_RECORD_PROCESS, pid);

	process.process.parent = leader.parent;
	process.process.is_kernel_thread = leader.flags & OPD_TASK_KERNEL_THREAD;
	process.process.start_time = leader.start_time;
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
	struct scan scan = { .findings = findings };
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
