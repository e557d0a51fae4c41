#include "daemon/opd_rings.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <sys/resource.h>

#include "daemon/opd_machine.h"
#include "libop/base/cleanup.h"
#include "libop/base/file.h"

enum {
	SMALLEST_RING = 16 << 10,
	SMALLEST_SIDE_RING = 32 << 10,
};

/* Every event is opened for each of these CPUs and threads. */
struct plan {
	op_cpu_list cpus;
	OP_ARRAY(int) tids;
	int cgroup_fd;
	struct opd_target target;
};

static void plan_free(struct plan *plan)
{
	op_array_free(&plan->cpus);
	op_array_free(&plan->tids);
	op_closep(&plan->cgroup_fd);
}

static int list_threads(struct plan *plan, struct op_error *error)
{
	char path[32];

	snprintf(path, sizeof(path), "/proc/%u/task", plan->target.pid);

	OP_AUTO(op_closedirp) DIR *dir = op_list_directory(AT_FDCWD, path);
	uint64_t tid;

	if (!dir)
		return op_fail(error, -ESRCH, "there is no process %u", plan->target.pid);
	for (const struct dirent *entry; (entry = readdir(dir));)
		if (op_parse_number(entry->d_name, INT_MAX, &tid) &&
		    !op_array_push(&plan->tids, (int)tid))
			return op_fail_memory(error);
	return 0;
}

static int make_plan(struct plan *plan, const struct op_settings *settings, struct op_error *error)
{
	int err = opd_check_clock(error);

	if (!err)
		err = opd_online_cpus(&plan->cpus, error);
	if (err)
		return err;
	if (plan->target.per_task)
		return list_threads(plan, error);
	if (settings->cgroup[0]) {
		plan->cgroup_fd = opd_open_cgroup(settings->cgroup, error);
		if (plan->cgroup_fd < 0)
			return plan->cgroup_fd;
	}
	return op_array_push(&plan->tids, -1) ? 0 : op_fail_memory(error);
}

static void close_ring(struct opd_ring *ring)
{
	op_ring_unmap(&ring->ring);
	OP_FOR_EACH (fd, &ring->fds)
		close(*fd);
	op_array_free(&ring->fds);
}

void opd_rings_close(struct opd_rings *rings)
{
	OP_FOR_EACH (ring, &rings->all)
		close_ring(ring);
	op_array_free(&rings->all);
}

/* One event to open on every CPU. */
struct request {
	const char *name;
	struct perf_event_attr *attr;
	uint32_t counter;
	size_t ring_size;
};

/* Returns -ENOBUFS if the ring is more than the kernel will lock for us. */
static int attach(struct opd_ring *ring, int fd, size_t size, struct op_error *error)
{
	if (!op_array_push(&ring->fds, fd)) {
		close(fd);
		return op_fail_memory(error);
	}
	if (ring->ring.control)
		return ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, ring->fds.items[0]) < 0
			       ? op_fail_system(error, op_errno(),
						"cannot share a ring among threads")
			       : 0;

	int err = op_ring_map(&ring->ring, fd, size);

	if (err == -EPERM || err == -ENOMEM)
		return op_fail(error, -ENOBUFS,
			       "cannot lock memory for the rings; raise the sysctl "
			       "kernel.perf_event_mlock_kb or ulimit -l, or run with CAP_IPC_LOCK");
	return err ? op_fail_system(error, err, "cannot map a ring") : 0;
}

/* Leaves the ring without events if the CPU has just gone offline. */
static int fill_ring(struct opd_ring *ring, const struct plan *plan, const struct request *request,
		     struct op_error *error)
{
	OP_FOR_EACH (tid, &plan->tids) {
		/* Processes move between cgroups, so the side event has to see them all. */
		struct op_scope scope = { *tid, (int)ring->stream.cpu,
					  opd_ring_is_side(ring) ? -1 : plan->cgroup_fd };
		int fd = op_event_open(request->attr, scope);

		if (fd == -ENODEV && plan->cpus.count > 1)
			return 0;
		if (fd == -ESRCH)
			continue;

		int err = fd < 0 ? op_event_explain(fd, request->name, request->attr, scope, error)
				 : attach(ring, fd, request->ring_size, error);

		if (err)
			return err;
	}
	if (!ring->fds.count)
		return op_fail(error, -ESRCH, "process %u has exited", plan->target.pid);
	ring->stream.layout = op_layout_of(request->attr);
	return 0;
}

static int open_request(struct opd_rings *rings, const struct plan *plan, struct request request,
			struct op_error *error)
{
	struct perf_event_attr *attr = request.attr;
	size_t count_before = rings->all.count;

	request.ring_size = MAX(request.ring_size, (size_t)getpagesize());
	attr->watermark = 1;
	attr->wakeup_watermark = (uint32_t)(request.ring_size / 4);
	attr->inherit = plan->target.per_task;
	attr->enable_on_exec = plan->target.per_task && plan->target.is_command;
	OP_FOR_EACH (cpu, &plan->cpus) {
		struct opd_ring ring = { .stream = { .counter = request.counter,
						     .cpu = *cpu,
						     .period = attr->freq ? 0
									  : attr->sample_period } };
		int err = fill_ring(&ring, plan, &request, error);

		if (!err && ring.fds.count && !op_array_push(&rings->all, ring))
			err = op_fail_memory(error);
		if (err) {
			close_ring(&ring);
			return err;
		}
	}
	return rings->all.count > count_before
		       ? 0
		       : op_fail(error, -ENODEV, "no CPU can sample '%s'", request.name);
}

static int open_all(struct opd_rings *rings, const struct op_settings *settings,
		    const struct plan *plan, size_t ring_size, struct op_error *error)
{
	struct perf_event_attr side = op_event_side_attr();
	struct request request = { "mappings and tasks", &side, OP_NO_COUNTER,
				   MAX(ring_size / 2, SMALLEST_SIDE_RING) };
	int err = open_request(rings, plan, request, error);

	rings->cpu_count = (uint32_t)rings->all.count;
	for (uint32_t i = 0; i < settings->event_count && !err; i++) {
		request = (struct request){ settings->events[i].name, &rings->attrs[i], i,
					    ring_size };
		err = open_request(rings, plan, request, error);
	}
	return err;
}

/* CPUs times events times threads can be far more than the usual 1024. */
static void allow_many_descriptors(void)
{
	struct rlimit limit;

	if (!getrlimit(RLIMIT_NOFILE, &limit)) {
		limit.rlim_cur = limit.rlim_max;
		setrlimit(RLIMIT_NOFILE, &limit);
	}
}

int opd_rings_open(struct opd_rings *rings, const struct op_settings *settings,
		   struct opd_target target, struct op_error *error)
{
	OP_AUTO(plan_free) struct plan plan = { .cgroup_fd = -1, .target = target };
	int err = make_plan(&plan, settings, error);

	for (size_t i = 0; i < settings->event_count && !err; i++)
		err = op_event_sampling_attr(&settings->events[i], settings->frequency,
					     (uint32_t)settings->depth, &rings->attrs[i], error);
	if (err)
		return err;
	allow_many_descriptors();
	for (size_t size = settings->ring_size;; size /= 2) {
		err = open_all(rings, settings, &plan, size, error);
		if (err != -ENOBUFS || size <= SMALLEST_RING)
			return err;
		opd_rings_close(rings);
	}
}

void opd_rings_switch(const struct opd_rings *rings, bool side, bool on)
{
	OP_FOR_EACH (ring, &rings->all)
		for (size_t i = 0; opd_ring_is_side(ring) == side && i < ring->fds.count; i++)
			ioctl(ring->fds.items[i],
			      on ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE, 0);
}

uint64_t opd_ring_lost(const struct opd_ring *ring)
{
	uint64_t total = 0;

	OP_FOR_EACH (fd, &ring->fds) {
		struct {
			uint64_t value;
			uint64_t lost;
		} counts;

		if (read(*fd, &counts, sizeof(counts)) == sizeof(counts))
			total += counts.lost;
	}
	return total;
}
