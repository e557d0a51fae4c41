#include "utils/operf/prober.h"

#include <fcntl.h>
#include <inttypes.h>
#include <linux/ptrace.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/ioctl.h>

#include "libop/base/cleanup.h"
#include "libop/base/file.h"
#include "libop/perf/event.h"

#define PMU_TYPE "/sys/bus/event_source/devices/uprobe/type"

enum {
	RETURN_PROBE = 1,
	LARGEST_SYSFS_FILE = 64 << 10,
	/* In a return probe's raw data, after what all tracepoints have. */
	RAW_FUNCTION_AT = 8,
	SYSCALL_STOP = SIGTRAP | 0x80,
	/* The code of a SIGTRAP that an event sends. */
	FROM_EVENT = 6,
};

/* The stack pointer is the last of the registers. */
#ifdef __aarch64__
#define REGISTERS (UINT64_C(3) << 30)
#else
#define REGISTERS (UINT64_C(1) << 7)
#endif

typedef OP_ARRAY(int) fd_list;

struct probing {
	/* The probe of each event's id, and their descriptors. */
	struct op_map probes;
	fd_list fds;
	/* The objects that those are in. */
	struct op_map objects;
	bool has_unwinder;
	/* It is stopped in its loader's hook. */
	bool is_held;
	/* While libraries are being loaded, the loader; else NULL. */
	const struct object *loader;
};

static void *close_all(void *context)
{
	fd_list *fds = context;

	OP_FOR_EACH (fd, fds)
		close(*fd);
	op_array_free(fds);
	free(fds);
	return NULL;
}

/* Each close waits for all CPUs, some 10 ms in which the other threads' rings would fill. */
static void remove_probes_later(struct probing *probing)
{
	fd_list *fds = probing->fds.count ? malloc(sizeof(*fds)) : NULL;
	pthread_t thread;

	OP_FOR_EACH (fd, &probing->fds)
		if (fds)
			ioctl(*fd, PERF_EVENT_IOC_DISABLE, 0);
		else
			close(*fd);
	if (fds) {
		*fds = probing->fds;
		if (pthread_create(&thread, NULL, close_all, fds))
			close_all(fds);
		else
			pthread_detach(thread);
	} else {
		op_array_free(&probing->fds);
	}
	probing->fds = (fd_list){ 0 };
	op_map_free(&probing->probes);
	op_map_free(&probing->objects);
	probing->probes = probing->objects = (struct op_map){ 0 };
}

/* Returns a descriptor or -errno. */
static int open_in_file(const struct tracer *tracer, const struct tracee *tracee,
			const struct object *object, struct perf_event_attr attr)
{
	const struct prober *prober = tracer->method.context;
	char path[32];

	snprintf(path, sizeof(path), "/proc/self/fd/%d", object->fd);
	tracer_shape_event(tracer, &attr);
	attr.type = prober->pmu;
	attr.uprobe_path = (uintptr_t)path;
	attr.sample_period = 1;
	return op_event_open(&attr, (struct op_scope){ (int)tracee->tid, -1, -1 });
}

/* Have the thread stop when it has loaded a library. Before Linux 5.13 it runs on, and the library
 * gets its probes a moment later. */
static void watch_loader(const struct tracer *tracer, struct tracee *tracee,
			 const struct object *loader, uint64_t hook)
{
	struct probing *probing = tracee->state;
	struct perf_event_attr attr = { .probe_offset = hook, .sigtrap = 1, .remove_on_exec = 1 };
	int fd = open_in_file(tracer, tracee, loader, attr);

	if (fd >= 0 && !op_array_push(&probing->fds, fd))
		close(fd);
}

static int open_probe(struct tracer *tracer, struct tracee *tracee, const struct object *object,
		      struct probe *probe)
{
	const struct prober *prober = tracer->method.context;
	struct probing *probing = tracee->state;
	struct perf_event_attr attr = { .config = probe->is_return ? RETURN_PROBE : 0,
					.probe_offset = probe->offset };
	OP_AUTO(op_closep) int fd = open_in_file(tracer, tracee, object, attr);
	uint64_t id;

	if (fd == -EACCES || fd == -EPERM)
		return op_fail(tracer->error, fd, "--trace needs root, or CAP_SYS_ADMIN");
	if (fd == -EMFILE)
		return op_fail(tracer->error, fd,
			       "each thread takes a descriptor for each probe, and none is left; "
			       "trace fewer functions, or raise ulimit -Hn");
	if (fd < 0 && fd != -ESRCH && !probe->is_entry) {
		op_warn(&prober->plan.warner, "a return at %s+0x%" PRIx64 " cannot be probed",
			object->path, probe->offset);
		return 0;
	}
	if (fd < 0 || ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, tracee->ring_fd) < 0 ||
	    ioctl(fd, PERF_EVENT_IOC_ID, &id) < 0)
		return op_fail_system(tracer->error, fd < 0 ? fd : op_errno(),
				      "cannot put a probe at %s+0x%" PRIx64, object->path,
				      probe->offset);
	if (op_map_put(&probing->probes, id, probe) || !op_array_push(&probing->fds, fd))
		return op_fail_memory(tracer->error);
	op_take_fd(&fd);
	return 0;
}

static int probe_object(struct tracer *tracer, struct tracee *tracee, struct object *object)
{
	struct prober *prober = tracer->method.context;
	struct probing *probing = tracee->state;

	if (op_map_get(&probing->objects, object->number))
		return 0;

	const probe_list *probes = probe_plan_probes(&prober->plan, object, probing->has_unwinder);
	uint64_t hook = prober->plan.files.items[object->number].loader_hook;
	int err = 0;

	if (!probes || op_map_put(&probing->objects, object->number, object))
		return op_fail_memory(tracer->error);
	if (hook)
		watch_loader(tracer, tracee, object, hook);
	if (probes->count)
		err = tracer_start(tracer);
	for (size_t i = 0; !err && i < probes->count; i++)
		err = open_probe(tracer, tracee, object, &probes->items[i]);
	return err == -ESRCH ? 0 : err;
}

/* The kernel replaces return addresses until a return probe is closed. */
static void remove_probes_now(struct probing *probing)
{
	OP_FOR_EACH (fd, &probing->fds)
		close(*fd);
	probing->fds.count = 0;
	op_map_free(&probing->objects);
	probing->objects = (struct op_map){ 0 };
}

static int adapt(struct tracer *tracer, struct tracee *tracee)
{
	struct prober *prober = tracer->method.context;
	struct probing *probing = tracee->state;
	int err = 0;

	OP_FOR_EACH (mapping, &tracee->mappings) {
		err = probe_plan_read(&prober->plan, mapping->object, tracer->error);
		if (err)
			return err;
		if (!probing->has_unwinder &&
		    prober->plan.files.items[mapping->object->number].has_unwinder) {
			/* A thread that is past its loader runs on meanwhile. */
			if (probing->probes.count && !probing->is_held &&
			    tracee->restart == (enum __ptrace_request)PTRACE_CONT)
				tracer_emit(tracer, tracee,
					    (struct op_branch){ .kind = OP_BRANCH_GAP });
			probing->has_unwinder = true;
			remove_probes_now(probing);
		}
	}
	for (size_t i = 0; !err && i < tracee->mappings.count; i++)
		err = probe_object(tracer, tracee, tracee->mappings.items[i].object);
	return err;
}

/* The file in which the thread is stopped, or NULL. */
static const struct object *object_at_stop(const struct tracee *tracee)
{
	struct ptrace_syscall_info info = { 0 };

	ptrace((enum __ptrace_request)PTRACE_GET_SYSCALL_INFO, tracee->tid, sizeof(info), &info);

	const struct object_mapping *mapping =
		objects_find(&tracee->mappings, info.instruction_pointer);

	return mapping ? mapping->object : NULL;
}

static int begin(struct tracer *tracer, struct tracee *tracee)
{
	struct probing *probing = tracee->state;

	remove_probes_now(probing);
	probing->has_unwinder = false;
	/* A library needs its probes before it runs, so we stop at each of the loader's system
	 * calls. Straight after an exec only the program and the loader are mapped. */
	probing->loader = tracee->mappings.count == 2 ? object_at_stop(tracee) : NULL;
	tracee->restart = probing->loader ? (enum __ptrace_request)PTRACE_SYSCALL
					  : (enum __ptrace_request)PTRACE_CONT;
	return adapt(tracer, tracee);
}

static int stopped(struct tracer *tracer, struct tracee *tracee, int signal)
{
	struct probing *probing = tracee->state;
	siginfo_t info;

	if (signal == SIGTRAP && !ptrace(PTRACE_GETSIGINFO, tracee->tid, NULL, &info) &&
	    info.si_code == FROM_EVENT) {
		probing->is_held = true;

		int err = tracer_feed(tracer);

		probing->is_held = false;
		return err;
	}
	if (signal != SYSCALL_STOP)
		return signal;

	/* A return probe may make a system call too, from no file. */
	const struct object *object = object_at_stop(tracee);

	if (object && object != probing->loader)
		tracee->restart = (enum __ptrace_request)PTRACE_CONT;
	return tracer_feed(tracer);
}

/* For a thread at a function's start or exit: where it will return, and its stack pointer then. */
static void find_frame(const struct op_sample *sample, struct op_branch *branch)
{
#ifdef __aarch64__
	branch->return_to = sample->user_registers.values.words[0];
#else
	size_t word = sample->user_registers.abi == PERF_SAMPLE_REGS_ABI_32 ? 4 : 8;

	if (sample->user_stack.size >= word)
		memcpy(&branch->return_to, sample->user_stack.data, word);
	branch->sp += word;
#endif
}

static void take_sample(struct tracer *tracer, struct tracee *tracee,
			const struct op_sample *sample)
{
	const struct probing *probing = tracee->state;
	const struct probe *probe = op_map_get(&probing->probes, sample->id);
	const struct op_words *registers = &sample->user_registers.values;

	if (!probe || !registers->count)
		return;

	struct op_branch branch = { .kind = OP_BRANCH_RETURN,
				    .clock = sample->time,
				    .sp = registers->words[registers->count - 1] };

	if (probe->is_return && sample->raw.size >= RAW_FUNCTION_AT + sizeof(branch.function)) {
		memcpy(&branch.function, sample->raw.data + RAW_FUNCTION_AT,
		       sizeof(branch.function));
		tracer_emit(tracer, tracee, branch);
		return;
	}
	find_frame(sample, &branch);
	branch.to = branch.function = sample->ip - (probe->offset - probe->function);
	/* The return address has been replaced already, for a function that jumped here. */
	branch.kind =
		branch.return_to == tracer->trampoline_page ? OP_BRANCH_TAIL_CALL : OP_BRANCH_CALL;
	if (probe->is_entry)
		tracer_emit(tracer, tracee, branch);
	branch.kind = OP_BRANCH_RETURN;
	if (probe->is_exit)
		tracer_emit(tracer, tracee, branch);
}

/* The kernel tells of a loss with the next record, and there is none. */
static void end(struct tracer *tracer, struct tracee *tracee)
{
	struct probing *probing = tracee->state;
	uint64_t lost = 0;
	uint64_t values[2];

	OP_FOR_EACH (fd, &probing->fds)
		if (read(*fd, values, sizeof(values)) == sizeof(values))
			lost += values[1];
	if (lost > tracee->lost)
		tracer_lose(tracer, tracee, lost - tracee->lost);
	remove_probes_later(probing);
}

int prober_set_up(struct prober *prober, struct tracer *tracer)
{
	OP_AUTO(op_buffer_free) struct op_buffer text = { 0 };

	if (op_read_file(AT_FDCWD, PMU_TYPE, LARGEST_SYSFS_FILE, &text))
		return op_fail(tracer->error, -ENOTSUP,
			       "--trace needs a kernel with CONFIG_UPROBE_EVENTS, and there is "
			       "no " PMU_TYPE);

	prober->pmu = (uint32_t)strtoul(op_buffer_text(&text), NULL, 10);

	/* The kernel checks our rights before it misses the path. */
	struct perf_event_attr attr = { .type = prober->pmu, .size = sizeof(attr) };
	OP_AUTO(op_closep) int fd = op_event_open(&attr, (struct op_scope){ 0, -1, -1 });

	if (fd == -EACCES || fd == -EPERM)
		return op_fail(tracer->error, fd,
			       "--trace needs root or CAP_SYS_ADMIN; --trace-all needs neither");
	tracer->method = (struct trace_method){
		sizeof(struct probing), begin, adapt, stopped, take_sample, end, prober
	};
	tracer->layout = (struct op_layout){
		.sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME |
			       PERF_SAMPLE_ID | PERF_SAMPLE_RAW | PERF_SAMPLE_REGS_USER |
			       PERF_SAMPLE_STACK_USER,
		.regs_user_mask = REGISTERS,
		.sample_id_all = true,
	};
	return 0;
}
