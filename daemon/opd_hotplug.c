#include "daemon/opd_hotplug.h"

#include <fcntl.h>
#include <sys/param.h>
#include <xxhash.h>

#include "daemon/opd_machine.h"
#include "libop/base/cleanup.h"
#include "libop/base/clock.h"

/* A look interrupts every CPU, so it takes a hint that something has changed. The longest interval
 * is for where sysfs gives none. */
#define SHORTEST_INTERVAL (100 * OP_MILLISECOND)
#define RETRY_INTERVAL OP_SECOND
#define LONGEST_INTERVAL (10 * OP_SECOND)
/* The events' clock may be as coarse as the timer tick. */
#define LONGEST_TICK (11 * OP_MILLISECOND)
#define SHORTEST_SUSPEND (50 * OP_MILLISECOND)

struct cpu {
	uint64_t time_enabled;
	bool is_dead;
	bool is_online;
	/* Its events could not be opened, and the log knows. */
	bool has_failed;
};

struct opd_hotplug {
	struct opd_rings *rings;
	struct opd_drain *drain;
	struct opd_log *log;
	/* The hints: the count of the kernel's device events, which shows even a CPU that has left
	 * and returned; the online list, which changes sooner; and the time spent suspended, since
	 * that takes CPUs offline without a device event. */
	int uevents_fd;
	int online_fd;
	uint64_t uevents;
	uint64_t stamp;
	uint64_t suspended_for;
	uint64_t looked_at;
	uint64_t valid_until;
	/* The last look left work undone. */
	bool must_retry;
	/* By column. */
	struct cpu cpus[];
};

int opd_hotplug_create(struct opd_rings *rings, struct opd_drain *drain, struct opd_log *log,
		       struct opd_hotplug **ret)
{
	struct opd_hotplug *hotplug =
		calloc(1, sizeof(*hotplug) + rings->row_length * sizeof(*hotplug->cpus));

	if (!hotplug)
		return -ENOMEM;
	hotplug->rings = rings;
	hotplug->drain = drain;
	hotplug->log = log;
	hotplug->uevents_fd = open("/sys/kernel/uevent_seqnum", O_RDONLY | O_CLOEXEC);
	hotplug->online_fd = open(OPD_ONLINE_CPUS, O_RDONLY | O_CLOEXEC);
	hotplug->valid_until = op_now();
	*ret = hotplug;
	return 0;
}

void opd_hotplug_destroy(struct opd_hotplug *hotplug)
{
	if (!hotplug)
		return;
	op_closep(&hotplug->uevents_fd);
	op_closep(&hotplug->online_fd);
	free(hotplug);
}

static uint64_t hash_of_file(int fd)
{
	char text[4096];
	ssize_t size = pread(fd, text, sizeof(text), 0);

	return size > 0 ? XXH3_64bits(text, (size_t)size) : 0;
}

static uint64_t number_in_file(int fd)
{
	char text[32] = "";

	return pread(fd, text, sizeof(text) - 1, 0) > 0 ? strtoull(text, NULL, 10) : 0;
}

/* Clear the suspects whose time has moved since it was last read. Returns whether any is left. */
static bool acquit(struct opd_hotplug *hotplug)
{
	bool has_suspects = false;

	for (uint32_t i = 0; i < hotplug->rings->row_length; i++) {
		struct cpu *cpu = &hotplug->cpus[i];

		if (cpu->is_dead)
			cpu->is_dead = opd_ring_time_enabled(&hotplug->rings->all.items[i]) ==
				       cpu->time_enabled;
		has_suspects |= cpu->is_dead;
	}
	return has_suspects;
}

static bool find_dead(struct opd_hotplug *hotplug)
{
	struct timespec tick = op_to_timespec(LONGEST_TICK);

	for (uint32_t i = 0; i < hotplug->rings->row_length; i++) {
		const struct opd_ring *side = &hotplug->rings->all.items[i];

		hotplug->cpus[i].is_dead = side->fds.count;
		if (side->fds.count)
			hotplug->cpus[i].time_enabled = opd_ring_time_enabled(side);
	}
	if (!acquit(hotplug))
		return false;
	TEMP_FAILURE_RETRY(nanosleep(&tick, &tick));
	return acquit(hotplug);
}

/* If the list cannot be read, the last one stands and the look is repeated. */
static void find_online(struct opd_hotplug *hotplug)
{
	op_cpu_list online = { 0 };
	struct op_error ignored;
	size_t next = 0;

	hotplug->must_retry = opd_online_cpus(&online, &ignored);
	for (uint32_t i = 0; i < hotplug->rings->row_length && !hotplug->must_retry; i++) {
		uint32_t number = hotplug->rings->all.items[i].stream.cpu;

		while (next < online.count && online.items[next] < number)
			next++;
		hotplug->cpus[i].is_online = next < online.count && online.items[next] == number;
	}
	op_array_free(&online);
}

static bool lacks_rings(const struct opd_hotplug *hotplug, uint32_t column)
{
	const struct cpu *cpu = &hotplug->cpus[column];

	return cpu->is_online && (cpu->has_failed || !hotplug->rings->all.items[column].fds.count);
}

/* Returns whether side records may have been missed. */
static bool renew(struct opd_hotplug *hotplug, uint32_t column)
{
	const struct opd_ring *side = &hotplug->rings->all.items[column];
	struct cpu *cpu = &hotplug->cpus[column];
	struct op_error error;

	if (!cpu->is_dead && !lacks_rings(hotplug, column))
		return false;

	bool was_unwatched = cpu->is_dead || !side->fds.count;

	opd_drain_pause(hotplug->drain);
	if (cpu->is_dead)
		opd_rings_close_cpu(hotplug->rings, column);

	int err = cpu->is_online ? opd_rings_open_cpu(hotplug->rings, column, &error) : -ENODEV;

	/* Before the log, which may have to wait for the disk. */
	opd_drain_resume(hotplug->drain);
	if (cpu->is_dead)
		opd_log_note(hotplug->log, "CPU %u went offline", side->stream.cpu);
	if (!err)
		opd_log_note(hotplug->log, "CPU %u is online, and is sampled from now on",
			     side->stream.cpu);
	else if (err != -ENODEV && !cpu->has_failed)
		opd_log_warn(hotplug->log,
			     "CPU %u is online, but is not sampled until this works: %s",
			     side->stream.cpu, error.message);
	cpu->has_failed = err && err != -ENODEV;
	/* A CPU is listed a moment before it takes events. */
	hotplug->must_retry |= err && cpu->is_online;
	return was_unwatched;
}

static bool look(struct opd_hotplug *hotplug)
{
	bool has_gap = find_dead(hotplug);

	find_online(hotplug);
	for (uint32_t i = 0; i < hotplug->rings->row_length; i++)
		has_gap |= renew(hotplug, i);
	return has_gap;
}

uint64_t opd_hotplug_check(struct opd_hotplug *hotplug, bool at_once)
{
	uint64_t now = op_now();
	uint64_t since = hotplug->valid_until;
	uint64_t waited = now - hotplug->looked_at;
	uint64_t suspended_for = op_clock_offset(CLOCK_BOOTTIME);

	hotplug->uevents = number_in_file(hotplug->uevents_fd);

	uint64_t stamp = op_hash_mix(hotplug->uevents, hash_of_file(hotplug->online_fd));
	bool has_hint =
		stamp != hotplug->stamp ||
		(int64_t)(suspended_for - hotplug->suspended_for) > (int64_t)SHORTEST_SUSPEND;

	if (!has_hint && !hotplug->must_retry && waited < LONGEST_INTERVAL) {
		hotplug->valid_until = now;
		return UINT64_MAX;
	}
	if (!at_once && waited < (has_hint ? SHORTEST_INTERVAL : RETRY_INTERVAL))
		return UINT64_MAX;
	hotplug->stamp = stamp;
	hotplug->suspended_for = suspended_for;
	hotplug->looked_at = hotplug->valid_until = now;
	return look(hotplug) ? since : UINT64_MAX;
}

uint64_t opd_hotplug_valid_until(const struct opd_hotplug *hotplug)
{
	return hotplug->valid_until;
}

uint64_t opd_hotplug_uevents(const struct opd_hotplug *hotplug)
{
	return hotplug->uevents;
}
