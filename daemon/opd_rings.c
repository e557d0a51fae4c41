#include "daemon/opd_rings.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <sys/resource.h>

#include "daemon/opd_budget.h"
#include "daemon/opd_machine.h"
#include "daemon/opd_moves.h"
#include "libop/base/cleanup.h"
#include "libop/base/clock.h"
#include "libop/base/file.h"
#include "libop/base/text.h"

enum {
	SMALLEST_RING = 16 << 10,
	SMALLEST_SIDE_RING = 32 << 10,
};

/* One event to open on every CPU. */
struct request {
	char name[OP_EVENT_NAME_SIZE];
	/* All zeros for the side event. */
	struct op_event event;
	struct perf_event_attr *attr;
	/* Writes its samples for it, if it has a size. */
	struct perf_event_attr output_attr;
	/* The BPF program takes the samples by itself, at the period of the attributes. */
	bool is_wait;
	size_t ring_size;
};

/* Every event is opened for each of these threads, on each CPU that is online. */
struct opd_plan {
	op_cpu_list possible;
	op_cpu_list online;
	OP_ARRAY(int) tids;
	int cgroup_fd;
	struct opd_target target;
	struct perf_event_attr side_attr;
	/* Shares the side rings, if it has a size. */
	struct perf_event_attr move_attr;
	/* By row. */
	struct request requests[1 + OP_MAX_EVENTS];
};

/* What reading an event gives. Kernels before 6.0 leave out the last. */
struct reading {
	uint64_t value;
	uint64_t time_enabled;
	uint64_t time_running;
	uint64_t lost;
};

static void destroy_plan(struct opd_plan *plan)
{
	if (!plan)
		return;
	op_array_free(&plan->possible);
	op_array_free(&plan->online);
	op_array_free(&plan->tids);
	op_closep(&plan->cgroup_fd);
	free(plan);
}

static int list_threads(struct opd_plan *plan, struct op_error *error)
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

static int make_plan(struct opd_plan *plan, const struct op_settings *settings,
		     struct op_error *error)
{
	int err = op_event_check_clock(error);

	if (!err)
		err = opd_online_cpus(&plan->online, error);
	if (!err)
		err = opd_possible_cpus(&plan->possible, error);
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
	ring->allowance = NULL;
	ring->turns = (struct op_count){ 0 };
	op_closep(&ring->link_fd);
	OP_FOR_EACH (fd, &ring->fds)
		close(*fd);
	op_array_free(&ring->fds);
}

static void close_rings(struct opd_rings *rings)
{
	OP_FOR_EACH (ring, &rings->all)
		close_ring(ring);
	op_array_free(&rings->all);
	rings->cpu_count = 0;
}

void opd_rings_close(struct opd_rings *rings)
{
	close_rings(rings);
	destroy_plan(OP_TAKE(rings->plan));
	opd_bpf_destroy(OP_TAKE(rings->stacking.bpf));
}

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

/* Leaves the ring without events if the CPU has just gone offline, or is of a kind without it. */
static int fill_ring(struct opd_ring *ring, const struct opd_plan *plan,
		     const struct request *request, struct op_error *error)
{
	OP_FOR_EACH (tid, &plan->tids) {
		/* Processes move between cgroups, so the side event has to see them all. */
		struct op_scope scope = { *tid, (int)ring->stream.cpu,
					  opd_ring_is_side(ring) ? -1 : plan->cgroup_fd };
		int fd = op_event_open_on_cpu(&request->event, request->attr, scope);

		if (fd == -ENODEV && plan->possible.count > 1) {
			close_ring(ring);
			return 0;
		}
		if (fd == -ESRCH)
			continue;

		int err = fd < 0 ? op_event_explain(fd, request->name, request->attr, scope, error)
				 : attach(ring, fd, request->ring_size, error);

		if (err)
			return err;
	}
	return ring->fds.count ? 0
			       : op_fail(error, -ESRCH, "process %u has exited", plan->target.pid);
}

/* An event on the ring's whole CPU. It is left out if that has just gone offline. */
static int add_helper(struct opd_ring *ring, struct perf_event_attr *attr, size_t ring_size,
		      const char *purpose, struct op_error *error)
{
	int fd = op_event_open(attr, (struct op_scope){ -1, (int)ring->stream.cpu, -1 });

	if (fd == -ENODEV)
		return 0;
	return fd < 0 ? op_fail_system(error, fd, "cannot %s", purpose)
		      : attach(ring, fd, ring_size, error);
}

static int fill_ring_for_program(struct opd_ring *ring, const struct opd_rings *rings,
				 struct request *request, struct op_error *error)
{
	struct opd_bpf *bpf = rings->stacking.bpf;
	const struct op_stream *stream = &ring->stream;
	int err = add_helper(ring, &request->output_attr, request->ring_size,
			     "open a ring for the BPF program", error);

	if (!err && ring->fds.count && !request->is_wait)
		err = fill_ring(ring, rings->plan, request, error);
	if (err || !ring->fds.count)
		return err;
	err = opd_bpf_set_ring(bpf, stream->counter, stream->cpu, ring->fds.items[0]);
	if (!err && !request->is_wait)
		err = ring->link_fd = opd_bpf_attach(bpf, stream->counter, ring->fds.items[1]);
	if (err < 0)
		return op_fail_system(error, err, "cannot attach the BPF program to '%s'",
				      request->name);
	ring->allowance = opd_bpf_allowance(bpf, stream->counter, stream->cpu);
	opd_ring_renew_allowance(ring);
	return 0;
}

static int open_ring(struct opd_rings *rings, size_t number, struct op_error *error)
{
	struct opd_ring *ring = &rings->all.items[number];
	struct request *request = &rings->plan->requests[number / rings->row_length];
	int err = request->output_attr.size ? fill_ring_for_program(ring, rings, request, error)
					    : fill_ring(ring, rings->plan, request, error);

	if (!err && opd_ring_is_side(ring) && ring->fds.count && rings->plan->move_attr.size)
		err = add_helper(ring, &rings->plan->move_attr, 0,
				 "watch tasks move between cgroups", error);
	if (err)
		close_ring(ring);
	rings->cpu_count += opd_ring_is_side(ring) && ring->fds.count;
	return err;
}

static bool has_cpu(const op_cpu_list *cpus, uint32_t wanted)
{
	OP_FOR_EACH (cpu, cpus)
		if (*cpu == wanted)
			return true;
	return false;
}

static int open_row(struct opd_rings *rings, uint32_t counter, const char *name, size_t ring_size,
		    struct op_error *error)
{
	struct opd_plan *plan = rings->plan;
	struct request *request = &plan->requests[rings->all.count / rings->row_length];
	struct perf_event_attr *attr =
		counter == OP_NO_COUNTER ? &plan->side_attr : &rings->attrs[counter];
	struct perf_event_attr *writer = request->output_attr.size ? &request->output_attr : attr;
	bool has_any = false;

	op_text_fill(request->name, sizeof(request->name), name);
	request->attr = attr;
	request->ring_size = MAX(ring_size, (size_t)getpagesize());
	attr->read_format |= PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING;
	writer->read_format = attr->read_format;
	writer->watermark = 1;
	writer->wakeup_watermark = (uint32_t)(request->ring_size / 4);
	attr->inherit = plan->target.per_task;
	attr->enable_on_exec = plan->target.per_task && plan->target.is_command;
	OP_FOR_EACH (cpu, &plan->possible) {
		size_t number = rings->all.count;
		struct opd_ring vacant = {
			.stream = { .layout = op_layout_of(writer),
				    .counter = counter,
				    .cpu = *cpu,
				    .period = attr->freq ? 0 : attr->sample_period },
			.link_fd = -1,
		};

		if (counter == OP_NO_COUNTER)
			vacant.stream.layout.sample_type |= plan->move_attr.sample_type;
		if (!op_array_push(&rings->all, vacant))
			return op_fail_memory(error);

		int err = has_cpu(&plan->online, *cpu) ? open_ring(rings, number, error) : 0;

		if (err)
			return err;
		has_any |= rings->all.items[number].fds.count > 0;
	}
	return has_any ? 0 : op_fail(error, -ENODEV, "no CPU can sample '%s'", name);
}

static size_t ring_size_for(const struct opd_rings *rings, const struct op_settings *settings,
			    size_t counter)
{
	const struct perf_event_attr *attr = &rings->attrs[counter];
	uint64_t rate = attr->freq ? attr->sample_freq
			: op_event_is_clock(&settings->events[counter])
				? OP_SECOND / attr->sample_period
				: UINT32_MAX;

	return opd_stacking_ring_size(&rings->stacking, &settings->events[counter], rate,
				      settings->ring_size);
}

static int open_all(struct opd_rings *rings, const struct op_settings *settings, unsigned halvings,
		    struct op_error *error)
{
	int err = open_row(rings, OP_NO_COUNTER, "mappings and tasks",
			   MAX(settings->ring_size / 2 >> halvings, SMALLEST_SIDE_RING), error);

	for (uint32_t i = 0; i < settings->event_count && !err; i++)
		err = open_row(rings, i, settings->events[i].name,
			       ring_size_for(rings, settings, i) >> halvings, error);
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

/* Returns a descriptor, or -errno if the kernel will not have @attr. */
static int try_event(const struct opd_plan *plan, struct perf_event_attr attr)
{
	return op_event_open(&attr, (struct op_scope){ plan->target.per_task ? 0 : -1,
						       (int)plan->online.items[0], -1 });
}

/* Ask for as much about cgroups as the kernel can tell. Returns a descriptor to keep until the
 * rings are open, or -1: closing a tracepoint's last event takes tens of milliseconds. */
static int plan_cgroups(struct opd_rings *rings, size_t event_count)
{
	struct opd_hierarchy *hierarchy = &rings->hierarchy;
	struct opd_plan *plan = rings->plan;
	struct perf_event_attr attr = plan->side_attr;
	struct opd_move_format format;

	opd_hierarchy_probe("", hierarchy);
	attr.sample_type |= PERF_SAMPLE_CGROUP;

	OP_AUTO(op_closep) int with_ids = hierarchy->samples_tell ? try_event(plan, attr) : -1;

	hierarchy->samples_tell = with_ids >= 0;
	plan->side_attr.cgroup = hierarchy->samples_tell;
	for (size_t i = 0; i < event_count && hierarchy->samples_tell; i++)
		rings->attrs[i].sample_type |= PERF_SAMPLE_CGROUP;
	if (plan->target.per_task || !opd_hierarchy_needs_moves(hierarchy) ||
	    !opd_moves_probe(&format))
		return -1;
	attr = opd_moves_attr(&format, &plan->side_attr);

	int fd = try_event(plan, attr);

	if (fd >= 0) {
		plan->move_attr = attr;
		hierarchy->moves = format;
	}
	return fd;
}

static int choose_stacking(struct opd_rings *rings, const struct op_settings *settings,
			   struct op_error *error)
{
	const struct opd_plan *plan = rings->plan;
	uint32_t last_cpu = plan->possible.items[plan->possible.count - 1];
	struct opd_stacking_scope scope = { plan->target.per_task ? 0 : last_cpu + 1,
					    plan->cgroup_fd, plan->target.pid };

	return opd_stacking_choose(&rings->stacking, settings, scope, error);
}

static void plan_output(struct opd_rings *rings, const struct op_event *event, size_t counter)
{
	struct request *request = &rings->plan->requests[1 + counter];

	request->output_attr = opd_stacking_adapt(&rings->stacking, event, &rings->attrs[counter]);
	request->event = *event;
	request->is_wait = op_event_is_wait(event);
	if (request->is_wait) {
		rings->waiting = opd_bpf_waiting(rings->stacking.bpf);
		rings->waiting->period = rings->attrs[counter].sample_period;
	}
}

int opd_rings_open(struct opd_rings *rings, const struct op_settings *settings,
		   struct opd_target target, struct op_error *error)
{
	rings->plan = malloc(sizeof(*rings->plan));
	if (!rings->plan)
		return op_fail_memory(error);
	*rings->plan = (struct opd_plan){ .cgroup_fd = -1,
					  .target = target,
					  .side_attr = op_event_side_attr() };

	int err = make_plan(rings->plan, settings, error);

	for (size_t i = 0; i < settings->event_count && !err; i++)
		err = op_event_sampling_attr(&settings->events[i], settings->frequency,
					     (uint32_t)settings->depth, &rings->attrs[i], error);
	if (!err)
		err = choose_stacking(rings, settings, error);
	if (err)
		return err;
	for (size_t i = 0; i < settings->event_count; i++)
		rings->has_regions |= (rings->attrs[i].sample_type & PERF_SAMPLE_ADDR) != 0;
	rings->plan->side_attr.mmap_data = rings->has_regions;
	rings->row_length = (uint32_t)rings->plan->possible.count;
	rings->queue_size = opd_budget_of(settings->max_memory, settings->event_count).queue;
	allow_many_descriptors();

	OP_AUTO(op_closep) int tracepoint = plan_cgroups(rings, settings->event_count);

	for (size_t i = 0; i < settings->event_count; i++)
		plan_output(rings, &settings->events[i], i);
	for (unsigned halvings = 0;; halvings++) {
		size_t size = ring_size_for(rings, settings, 0) >> halvings;

		err = open_all(rings, settings, halvings, error);
		if (err != -ENOBUFS ||
		    size <= MAX(SMALLEST_RING, opd_stacking_smallest_ring(&rings->stacking)))
			return err;
		close_rings(rings);
	}
}

static void switch_ring(const struct opd_ring *ring, bool on)
{
	OP_FOR_EACH (fd, &ring->fds)
		ioctl(*fd, on ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE, 0);
}

int opd_rings_open_cpu(struct opd_rings *rings, uint32_t column, struct op_error *error)
{
	for (size_t i = column; i < rings->all.count; i += rings->row_length) {
		const struct opd_ring *ring = &rings->all.items[i];
		int err = ring->fds.count ? 0 : open_ring(rings, i, error);

		if (err)
			return err;
		if (i == column && !ring->fds.count)
			return op_fail(error, -ENODEV, "CPU %u is offline", ring->stream.cpu);
		switch_ring(ring, true);
	}
	return 0;
}

void opd_rings_close_cpu(struct opd_rings *rings, uint32_t column)
{
	rings->cpu_count -= rings->all.items[column].fds.count > 0;
	for (size_t i = column; i < rings->all.count; i += rings->row_length) {
		struct opd_ring *ring = &rings->all.items[i];

		ring->lost_earlier = opd_ring_lost(ring);
		close_ring(ring);
	}
}

bool opd_rings_have_lost_cgroup(const struct opd_rings *rings)
{
	int fd = rings->plan->cgroup_fd;

	return fd >= 0 && faccessat(fd, "cgroup.procs", F_OK, 0) < 0 && errno == ENOENT;
}

void opd_rings_switch(const struct opd_rings *rings, bool side, bool on)
{
	OP_FOR_EACH (ring, &rings->all)
		if (opd_ring_is_side(ring) == side)
			switch_ring(ring, on);
	if (rings->waiting && !side && on && !rings->waiting->started_at)
		rings->waiting->started_at = op_now();
}

int opd_rings_set_rate(struct opd_rings *rings, uint32_t counter, uint64_t value)
{
	int err = 0;

	rings->attrs[counter].sample_period = value;
	if (rings->plan->requests[1 + counter].is_wait)
		rings->waiting->period = value;
	OP_FOR_EACH (ring, &rings->all)
		OP_FOR_EACH (fd, &ring->fds)
			if (ring->stream.counter == counter &&
			    (!ring->allowance || fd != ring->fds.items) &&
			    ioctl(*fd, PERF_EVENT_IOC_PERIOD, &value) < 0)
				err = op_errno();
	return err;
}

static struct reading read_event(int fd)
{
	struct reading reading = { 0 };

	return read(fd, &reading, sizeof(reading)) < 0 ? (struct reading){ 0 } : reading;
}

uint64_t opd_ring_lost(const struct opd_ring *ring)
{
	uint64_t total = ring->lost_earlier;

	OP_FOR_EACH (fd, &ring->fds)
		total += read_event(*fd).lost;
	return total;
}

struct op_count opd_rings_take_turns(struct opd_rings *rings, uint32_t counter)
{
	const struct op_event *event = &rings->plan->requests[1 + counter].event;
	struct opd_ring *row = &rings->all.items[(1 + counter) * (size_t)rings->row_length];
	bool per_task = rings->plan->target.per_task;
	struct op_count sum = { 0 };

	if (!op_event_is_hardware(event) || (per_task && event->is_partial))
		return sum;
	for (struct opd_ring *ring = row; ring < row + rings->row_length; ring++) {
		struct op_count now = { 0 };

		/* The first may be the BPF program's. */
		for (size_t i = ring->allowance ? 1 : 0; i < ring->fds.count; i++) {
			struct reading reading = read_event(ring->fds.items[i]);

			now.enabled += reading.time_enabled;
			now.running += reading.time_running;
		}

		uint64_t enabled = now.enabled - MIN(now.enabled, ring->turns.enabled);

		/* A task's events are all enabled while it runs on any CPU. */
		sum.enabled = per_task ? MAX(sum.enabled, enabled) : sum.enabled + enabled;
		sum.running += now.running - MIN(now.running, ring->turns.running);
		ring->turns = now;
	}
	return sum;
}

uint64_t opd_ring_time_enabled(const struct opd_ring *ring)
{
	return read_event(ring->fds.items[0]).time_enabled;
}
