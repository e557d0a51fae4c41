#include "daemon/opd_cost.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/param.h>
#include <sys/resource.h>

#include "daemon/opd_procfs.h"
#include "libop/base/cleanup.h"
#include "libop/base/clock.h"
#include "libop/base/file.h"
#include "libop/control/settings.h"

#define MARK_INTERVAL (30 * OP_SECOND)

struct usage {
	uint64_t cpu_time;
	uint64_t memory;
};

static void add_child(struct usage *usage, pid_t child)
{
	OP_AUTO(op_buffer_free) struct op_buffer statm = { 0 };
	const char *sizes = opd_procfs_read((uint32_t)child, "statm", &statm);
	const char *resident = sizes ? strchr(sizes, ' ') : NULL;
	struct timespec used;
	clockid_t clock;

	if (!clock_getcpuclockid(child, &clock) && !clock_gettime(clock, &used))
		usage->cpu_time += op_from_timespec(used);
	if (resident)
		usage->memory += strtoul(resident, NULL, 10) * (unsigned)getpagesize();
}

/* A child belongs to the thread that started it. */
static struct usage usage_of_living_children(void)
{
	OP_AUTO(op_closedirp) DIR *threads = op_list_directory(AT_FDCWD, "/proc/self/task");
	OP_AUTO(op_buffer_free) struct op_buffer list = { 0 };
	struct usage usage = { 0 };

	for (const struct dirent *entry; threads && (entry = readdir(threads));) {
		char name[sizeof(entry->d_name) + 16];

		snprintf(name, sizeof(name), "task/%s/children", entry->d_name);

		char *next = entry->d_name[0] == '.'
				     ? NULL
				     : opd_procfs_read((uint32_t)getpid(), name, &list);

		for (long child; next && (child = strtol(next, &next, 10)) > 0;)
			add_child(&usage, (pid_t)child);
	}
	return usage;
}

static uint64_t nanoseconds(struct timeval time)
{
	return (uint64_t)time.tv_sec * OP_SECOND + (uint64_t)time.tv_usec * 1000;
}

static struct opd_cost_mark mark_now(struct usage living_children)
{
	struct rusage ended = { 0 };

	getrusage(RUSAGE_CHILDREN, &ended);
	return (struct opd_cost_mark){ op_now(), op_clock(CLOCK_PROCESS_CPUTIME_ID) +
							 living_children.cpu_time +
							 nanoseconds(ended.ru_utime) +
							 nanoseconds(ended.ru_stime) };
}

void opd_cost_tend(struct opd_cost *cost)
{
	struct opd_cost_mark *last = &cost->marks[OPD_COST_MARKS - 1];
	uint64_t now = op_now();

	if (!cost->started_at) {
		cost->started_at = now;
		for (size_t i = 0; i < OPD_COST_MARKS; i++)
			cost->marks[i].time = now;
	}
	if (now >= last->time + MARK_INTERVAL) {
		memmove(cost->marks, cost->marks + 1, sizeof(cost->marks) - sizeof(*last));
		*last = mark_now(usage_of_living_children());
	}
}

/* Some kernels count the rings as resident and some do not, so this goes by mapping. */
static void measure_memory(uint64_t *rings, uint64_t *rest)
{
	OP_AUTO(op_buffer_free) struct op_buffer smaps = { 0 };
	char *text = opd_procfs_read((uint32_t)getpid(), "smaps", &smaps);
	bool is_ring = false;
	struct op_mmap mmap;

	for (char *line; (line = strsep(&text, "\n"));) {
		if (!strncmp(line, "Rss:", 4)) {
			*rest += is_ring ? 0 : strtoull(line + 4, NULL, 10) << 10;
		} else if (opd_procfs_mapping(line, &mmap)) {
			is_ring = !strcmp(mmap.path, "anon_inode:[perf_event]");
			*rings += is_ring ? mmap.size : 0;
		}
	}
}

void opd_cost_write(const struct opd_cost *cost, size_t kernel_bytes, struct op_buffer *words)
{
	struct usage children = usage_of_living_children();
	struct opd_cost_mark now = mark_now(children);
	struct opd_cost_mark then = cost->marks[0];
	uint64_t memory = children.memory + kernel_bytes;
	uint64_t rings = 0;

	measure_memory(&rings, &memory);
	op_word_add(words, "cpus", "%ld", sysconf(_SC_NPROCESSORS_ONLN));
	op_word_add(words, "uptime", "%" PRIu64, now.time - cost->started_at);
	op_word_add(words, "cpu_time", "%" PRIu64, now.cpu_time);
	op_word_add(words, "recent_time", "%" PRIu64, now.time - then.time);
	op_word_add(words, "recent_cpu_time", "%" PRIu64,
		    now.cpu_time - MIN(then.cpu_time, now.cpu_time));
	op_word_add(words, "memory", "%" PRIu64, memory);
	op_word_add(words, "ring_memory", "%" PRIu64, rings);
}
