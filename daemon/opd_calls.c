#include "daemon/opd_calls.h"

struct traced_thread {
	struct opd_sampler *sampler;
	/* Says whose calls they are, and for which counter. */
	struct op_sample owner;
	struct opd_thread_stack stack;
	/* Where its last branch led, or 0. */
	uint64_t place;
};

static void store_call(void *context, const struct opd_call *call)
{
	struct traced_thread *thread = context;

	thread->owner.time = thread->sampler->now;
	opd_sampler_add_call(thread->sampler, &thread->owner, call);
}

static void free_thread(struct traced_thread *thread)
{
	opd_thread_stack_free(&thread->stack);
	free(thread);
}

void opd_calls_free(struct opd_calls *calls)
{
	struct traced_thread *thread;

	for (size_t at = 0; (thread = op_map_next(&calls->threads, &at));)
		free_thread(thread);
	op_map_free(&calls->threads);
}

static void flush(struct traced_thread *thread)
{
	opd_thread_stack_flush(&thread->stack, (struct opd_call_sink){ store_call, thread });
}

void opd_calls_flush(struct opd_calls *calls)
{
	struct traced_thread *thread;

	for (size_t at = 0; (thread = op_map_next(&calls->threads, &at));)
		flush(thread);
}

static void end_thread(struct opd_calls *calls, uint32_t tid, uint64_t time)
{
	struct traced_thread *thread = op_map_get(&calls->threads, tid);

	if (!thread)
		return;
	if (time > thread->stack.clock &&
	    (calls->sampler->slices->counters[thread->owner.counter].event.flags &
	     ODB_EVENT_IS_TIME))
		thread->stack.clock = time;
	flush(thread);
	op_map_remove(&calls->threads, tid);
	free_thread(thread);
}

/* NULL if memory is short, or no counter takes calls. */
static struct traced_thread *add_thread(struct opd_calls *calls, uint32_t pid, uint32_t tid)
{
	const struct opd_slices *slices = calls->sampler->slices;
	uint32_t counter = 0;

	end_thread(calls, tid, 0);
	while (!(slices->counters[counter].event.flags & ODB_EVENT_IS_CALLS))
		if (++counter >= slices->counter_count)
			return NULL;

	struct traced_thread *thread = malloc(sizeof(*thread));

	if (!thread || op_map_put(&calls->threads, tid, thread)) {
		free(thread);
		return NULL;
	}
	*thread = (struct traced_thread){ .sampler = calls->sampler,
					  .owner = { .counter = counter, .pid = pid, .tid = tid } };
	return thread;
}

/* Put a mark before the frames of each mode, as the kernel does. */
static size_t mark_modes(const uint64_t *frames, size_t count, uint64_t *chain)
{
	size_t length = 0;

	for (size_t i = 0; i < count; i++) {
		bool in_kernel = op_is_kernel_address(frames[i]);

		if (!i || in_kernel != op_is_kernel_address(frames[i - 1]))
			chain[length++] = in_kernel ? PERF_CONTEXT_KERNEL : PERF_CONTEXT_USER;
		chain[length++] = frames[i];
	}
	return length;
}

/* The thread has run from its place up to @clock. */
static void sample_stack(const struct traced_thread *thread, uint64_t clock)
{
	const struct opd_slices *slices = thread->sampler->slices;
	uint32_t counter = thread->owner.counter + 1;
	uint64_t period =
		counter < slices->counter_count ? slices->counters[counter].event.period : 0;

	if (!period || !thread->place || clock / period <= thread->stack.clock / period)
		return;

	uint64_t frames[OP_MAX_DEPTH];
	uint64_t chain[2 * OP_MAX_DEPTH];
	size_t count = opd_thread_stack_chain(&thread->stack, thread->place, frames, OP_MAX_DEPTH);
	struct op_sample sample = thread->owner;

	sample.counter = counter;
	sample.misc = op_is_kernel_address(thread->place) ? PERF_RECORD_MISC_KERNEL
							  : PERF_RECORD_MISC_USER;
	sample.ip = thread->place;
	sample.time = thread->sampler->now;
	sample.period = (clock / period - thread->stack.clock / period) * period;
	sample.callchain = (struct op_words){ chain, mark_modes(frames, count, chain) };
	opd_sampler_add(thread->sampler, &sample);
}

void opd_calls_take(void *context, const struct op_branch *branch)
{
	struct opd_calls *calls = context;
	struct traced_thread *thread = op_map_get(&calls->threads, branch->tid);

	if (!thread || thread->owner.pid != branch->pid)
		thread = add_thread(calls, branch->pid, branch->tid);
	if (!thread)
		return;
	sample_stack(thread, branch->clock);
	thread->place = branch->to;

	uint64_t *stats = calls->sampler->slices->counters[thread->owner.counter].stats.of;
	enum opd_branch_outcome outcome = opd_thread_stack_follow(
		&thread->stack, branch, (struct opd_call_sink){ store_call, thread });

	stats[ODB_RETURNS_WITHOUT_CALL] += outcome == OPD_BRANCH_HAD_NO_CALL;
	stats[ODB_TRACE_GAPS] += outcome == OPD_BRANCH_BROKE_STACK;
}

static void on_fork(struct opd_calls *calls, const struct op_record *record)
{
	end_thread(calls, record->tid, 0);

	const struct traced_thread *parent = op_map_get(&calls->threads, record->other.tid);
	struct traced_thread *child = parent && record->pid == record->tid
					      ? add_thread(calls, record->pid, record->tid)
					      : NULL;

	if (child && opd_thread_stack_inherit(&child->stack, &parent->stack))
		end_thread(calls, record->tid, 0);
}

/* Any thread can exec, and it takes the first one's id. */
static void on_exec(struct opd_calls *calls, const struct op_record *record)
{
	const struct opd_proc *proc = opd_procs_process(calls->sampler->procs, record->pid);
	const struct opd_thread *thread;

	end_thread(calls, record->tid, record->time);
	if (!proc)
		return;
	LIST_FOREACH (thread, &proc->threads, sibling)
		end_thread(calls, thread->tid, record->time);
}

void opd_calls_update(struct opd_calls *calls, const struct op_record *record)
{
	if (!calls->threads.count)
		return;
	if (record->type == PERF_RECORD_FORK)
		on_fork(calls, record);
	else if (record->type == PERF_RECORD_EXIT)
		end_thread(calls, record->tid, record->time);
	else if (record->type == PERF_RECORD_COMM && (record->misc & PERF_RECORD_MISC_COMM_EXEC))
		on_exec(calls, record);
}
