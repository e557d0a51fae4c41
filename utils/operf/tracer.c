#include "utils/operf/tracer.h"

#include <string.h>
#include <sys/param.h>
#include <sys/wait.h>

#include "daemon/opd_procfs.h"
#include "libop/base/cleanup.h"
#include "libop/base/clock.h"
#include "libop/perf/event.h"

#define OPTIONS                                                                                    \
	(PTRACE_O_TRACECLONE | PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK | PTRACE_O_TRACEEXEC |     \
	 PTRACE_O_TRACESYSGOOD | PTRACE_O_EXITKILL)

static void free_tracee(struct tracee *tracee)
{
	if (!tracee)
		return;
	op_ring_unmap(&tracee->ring);
	op_closep(&tracee->ring_fd);
	op_array_free(&tracee->mappings);
	free(tracee->chunk);
	free(tracee->state);
	free(tracee);
}

OP_DEFINE_CLEANUP(struct tracee, free_tracee)

static void end_tracee(struct tracer *tracer, struct tracee *tracee)
{
	/* First, since a method may close its events on another thread. Unmapping a ring holds
	 * those that write to it for a moment; if that is the last hold on a probe, the kernel
	 * removes it there and waits for ever for our memory map, with tracing locked for all. */
	op_ring_unmap(&tracee->ring);
	if (tracer->method.end)
		tracer->method.end(tracer, tracee);
	free_tracee(tracee);
}

void tracer_free(struct tracer *tracer)
{
	struct tracee *tracee;

	for (size_t at = 0; (tracee = op_map_next(&tracer->tracees, &at));)
		end_tracee(tracer, tracee);
	op_map_free(&tracer->tracees);
	objects_free(&tracer->objects);
	op_buffer_free(&tracer->prelude);
}

void tracer_shape_event(const struct tracer *tracer, struct perf_event_attr *attr)
{
	attr->size = sizeof(*attr);
	attr->sample_type = tracer->layout.sample_type;
	attr->sample_regs_user = tracer->layout.regs_user_mask;
	attr->sample_stack_user = attr->sample_type & PERF_SAMPLE_STACK_USER ? sizeof(uint64_t) : 0;
	attr->read_format = PERF_FORMAT_LOST;
	attr->sample_id_all = attr->use_clockid = 1;
	attr->clockid = CLOCK_MONOTONIC;
}

static uint32_t process_of(uint32_t tid)
{
	OP_AUTO(op_buffer_free) struct op_buffer buffer = { 0 };
	const char *text = opd_procfs_read(tid, "status", &buffer);

	text = text ? strstr(text, "\nTgid:") : NULL;
	return text ? (uint32_t)strtoul(text + strlen("\nTgid:"), NULL, 10) : tid;
}

static int add_tracee(struct tracer *tracer, uint32_t tid, struct tracee **ret)
{
	OP_AUTO(free_traceep) struct tracee *tracee = calloc(1, sizeof(*tracee));
	struct perf_event_attr attr = op_event_side_attr();
	struct op_scope scope = { (int)tid, -1, -1 };

	if (!tracee)
		return op_fail_memory(tracer->error);
	tracer_shape_event(tracer, &attr);
	attr.disabled = attr.ksymbol = 0;
	*tracee = (struct tracee){ .pid = process_of(tid),
				   .tid = tid,
				   .ring_fd = op_event_open(&attr, scope),
				   .restart = PTRACE_CONT,
				   .state = calloc(1, tracer->method.state_size) };
	if (tracee->ring_fd == -ESRCH)
		return op_fail(tracer->error, -ESRCH, "thread %u has gone", tid);
	if (tracee->ring_fd < 0)
		return op_event_explain(tracee->ring_fd, "dummy", &attr, scope, tracer->error);

	int err = op_ring_map(&tracee->ring, tracee->ring_fd, tracer->ring_size);

	if (err)
		return op_fail_system(tracer->error, err,
				      "cannot map a ring for thread %u; lower --ring-size", tid);
	if (!tracee->state || op_map_put(&tracer->tracees, tid, tracee))
		return op_fail_memory(tracer->error);
	*ret = OP_TAKE(tracee);
	return 0;
}

int tracer_attach(struct tracer *tracer, uint32_t command)
{
	struct tracee *tracee;

	tracer->command = command;
	if (ptrace(PTRACE_SEIZE, command, NULL, (long)OPTIONS) < 0)
		return op_fail_system(tracer->error, op_errno(),
				      "cannot follow the command with ptrace");
	return add_tracee(tracer, command, &tracee);
}

void tracer_lose(struct tracer *tracer, struct tracee *tracee, uint64_t count)
{
	tracee->lost += count;
	tracer_emit(tracer, tracee, (struct op_branch){ .kind = OP_BRANCH_GAP });
	if (tracer->has_sinks)
		tracer->records.record(
			tracer->records.context,
			&(struct op_record){ .type = PERF_RECORD_LOST, .lost = count });
}

static void note_mapping(struct tracer *tracer, const struct op_record *record)
{
	const char *path = record->mmap.path;
	struct tracee *tracee;

	if (!strcmp(path, "[uprobes]"))
		tracer->trampoline_page = record->mmap.start;
	for (size_t at = 0; record->mmap.inode && (tracee = op_map_next(&tracer->tracees, &at));)
		tracee->is_outdated |= tracee->pid == record->pid;
}

static void pass_on(const struct tracer *tracer, struct op_record *record)
{
	record->counter = OP_NO_COUNTER;
	if (record->type == PERF_RECORD_MMAP2) {
		if (!strcmp(record->mmap.path, "[uprobes]"))
			return;
		tracer->records.preview(tracer->records.context, record);
	}
	tracer->records.record(tracer->records.context, record);
}

int tracer_start(struct tracer *tracer)
{
	if (tracer->has_sinks)
		return 0;

	int err = tracer->prelude.failed ? op_fail_memory(tracer->error)
					 : tracer->on_start(tracer->owner);

	tracer->has_sinks = !err;
	for (size_t at = 0; !err && at < tracer->prelude.size;) {
		const struct perf_event_header *header = (void *)(tracer->prelude.data + at);
		struct op_record record = { 0 };

		if (op_record_decode(&tracer->layout, header, &record))
			pass_on(tracer, &record);
		at += header->size;
	}
	op_buffer_free(&tracer->prelude);
	return err;
}

static void deliver(struct tracer *tracer, struct tracee *tracee,
		    const struct perf_event_header *header)
{
	struct op_record record = { 0 };
	struct op_sample sample = { 0 };

	if (header->type == PERF_RECORD_SAMPLE) {
		if (tracer->method.sample && op_sample_decode(&tracer->layout, header, &sample))
			tracer->method.sample(tracer, tracee, &sample);
		return;
	}
	if (!op_record_decode(&tracer->layout, header, &record))
		return;
	if (record.type == PERF_RECORD_LOST) {
		tracer_lose(tracer, tracee, record.lost);
		return;
	}
	if (record.type == PERF_RECORD_MMAP2)
		note_mapping(tracer, &record);
	if (tracer->has_sinks)
		pass_on(tracer, &record);
	else
		op_buffer_add(&tracer->prelude, header, header->size);
}

/* The thread's next record, or NULL. */
static const struct perf_event_header *peek(struct tracee *tracee)
{
	const struct perf_event_header *header =
		tracee->chunk ? op_chunk_record(tracee->chunk, tracee->position) : NULL;

	if (header)
		return header;
	free(OP_TAKE(tracee->chunk));
	tracee->position = 0;
	op_ring_take(&tracee->ring, 0, &tracee->chunk);
	return tracee->chunk ? op_chunk_record(tracee->chunk, 0) : NULL;
}

/* Deliver the earliest record from before @until, and the samples that follow it in its ring: one
 * thread's samples depend on another's mappings, so those limit the run. */
static bool deliver_run(struct tracer *tracer, uint64_t until)
{
	const struct perf_event_header *header;
	struct tracee *first = NULL;
	struct tracee *tracee;
	uint64_t earliest = until;

	for (size_t at = 0; (tracee = op_map_next(&tracer->tracees, &at));) {
		uint64_t time =
			(header = peek(tracee)) ? op_record_time(&tracer->layout, header) : until;

		until = MIN(until, MAX(time, earliest));
		if (time < earliest) {
			earliest = time;
			first = tracee;
		}
	}
	while (first && (header = peek(first)) &&
	       op_record_time(&tracer->layout, header) <= until) {
		first->position += header->size;
		deliver(tracer, first, header);
	}
	return first;
}

static int scan(struct tracer *tracer, struct tracee *tracee)
{
	tracee->is_outdated = false;
	return objects_scan(&tracer->objects, tracee->tid, &tracee->mappings)
		       ? op_fail_memory(tracer->error)
		       : 0;
}

static void deliver_all(struct tracer *tracer)
{
	for (uint64_t now = op_now(); deliver_run(tracer, now);)
		continue;
}

int tracer_feed(struct tracer *tracer)
{
	struct tracee *tracee;
	int err = 0;

	deliver_all(tracer);
	for (size_t at = 0; !err && (tracee = op_map_next(&tracer->tracees, &at));)
		if (tracee->is_outdated && !(err = scan(tracer, tracee)) && tracer->method.adapt)
			err = tracer->method.adapt(tracer, tracee);
	return err;
}

static int begin(struct tracer *tracer, struct tracee *tracee)
{
	deliver_all(tracer);

	int err = scan(tracer, tracee);

	return err ? err : tracer->method.begin(tracer, tracee);
}

static void remove_tracee(struct tracer *tracer, uint32_t tid)
{
	struct tracee *tracee = op_map_get(&tracer->tracees, tid);

	if (!tracee)
		return;
	deliver_all(tracer);
	op_map_remove(&tracer->tracees, tid);
	end_tracee(tracer, tracee);
}

/* A thread that execs takes the place of its process's first. */
static int follow_exec(struct tracer *tracer, uint32_t tid)
{
	unsigned long former = tid;

	ptrace(PTRACE_GETEVENTMSG, tid, NULL, &former);

	struct tracee *tracee = op_map_get(&tracer->tracees, former);

	if (!tracee || former == tid)
		return 0;
	remove_tracee(tracer, tid);
	if (op_map_put(&tracer->tracees, tid, tracee))
		return op_fail_memory(tracer->error);
	op_map_remove(&tracer->tracees, former);
	tracee->tid = tid;
	return 0;
}

void tracer_leave(struct tracer *tracer)
{
	struct tracee *tracee;

	tracer->is_leaving = true;
	for (size_t at = 0; (tracee = op_map_next(&tracer->tracees, &at));)
		ptrace(PTRACE_INTERRUPT, tracee->tid, NULL, NULL);
}

static int serve_stop(struct tracer *tracer, uint32_t tid, int status)
{
	int event = status >> 16;
	int result = event == PTRACE_EVENT_EXEC ? follow_exec(tracer, tid) : 0;
	struct tracee *tracee = op_map_get(&tracer->tracees, tid);
	bool is_new = !tracee;

	if (!result && is_new)
		result = add_tracee(tracer, tid, &tracee);
	if (!result && tracee && (is_new || event == PTRACE_EVENT_EXEC))
		result = begin(tracer, tracee);
	if (!result && !event)
		result = tracer->method.stopped(tracer, tracee, WSTOPSIG(status));
	/* A thread can be killed at any time, and is then heard of once more. */
	if (result < 0 || !tracee)
		return result == -ESRCH ? 0 : result;

	bool is_suspended = event == PTRACE_EVENT_STOP && WSTOPSIG(status) != SIGTRAP;

	/* A child takes its parent's stack as it is now. */
	if (event)
		deliver_all(tracer);
	/* A step's trap may still be on its way, and would end the thread. */
	if (tracer->is_leaving &&
	    (!event || is_suspended || tracee->restart != PTRACE_SINGLESTEP)) {
		remove_tracee(tracer, tid);
		ptrace(PTRACE_DETACH, tid, NULL, (long)result);
		return 0;
	}
	ptrace(is_suspended ? PTRACE_LISTEN : tracee->restart, tid, NULL, (long)result);
	return 0;
}

int tracer_work(struct tracer *tracer)
{
	int status;
	/* The recorder's threads have children of their own. */
	pid_t tid = waitpid(-1, &status, __WALL | __WNOTHREAD | WNOHANG);

	if (tid < 0)
		return op_fail_system(tracer->error, op_errno(), "cannot wait for the command");
	if (!tid)
		return 0;
	if (WIFSTOPPED(status)) {
		int err = serve_stop(tracer, (uint32_t)tid, status);

		return err ? err : 1;
	}
	remove_tracee(tracer, (uint32_t)tid);
	if ((uint32_t)tid == tracer->command && !tracer->has_status) {
		tracer->has_status = true;
		tracer->status = status;
	}
	return 1;
}
