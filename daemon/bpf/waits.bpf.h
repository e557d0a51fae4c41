/* Time off the CPU. A switch costs a lookup and a time stamp. Only a wait that is sampled has its
 * stack walked, when the task runs again: by then the length is known, and the stack is still the
 * one that it waited in. */
#pragma once

#include <asm-generic/errno-base.h>

#include "daemon/bpf/report.bpf.h"

/* 0 where that has not happened since the task last ran. */
struct stamps {
	uint64_t left_at;
	uint64_t woken_at;
};

struct pace {
	/* Of the period. */
	uint32_t doublings;
	uint32_t samples;
	uint64_t second;
};

/* By the address of the task, since exec can change its id. The recorder sets the size. */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__type(key, uint64_t);
	__type(value, struct stamps);
} op_waits SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__type(key, uint32_t);
	__type(value, struct pace);
} op_paces SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE);
	__uint(max_entries, 1);
	__type(key, uint32_t);
	__type(value, struct opd_bpf_waiting);
} op_waiting SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_CGROUP_ARRAY);
	__uint(max_entries, 1);
	__type(key, uint32_t);
	__type(value, uint32_t);
} op_cgroup SEC(".maps");

enum { SECOND = 1000000000, MOST_DOUBLINGS = 24, RANDOM_BITS = 24 };

/* So that it can be multiplied by a random number. */
#define LONGEST_PERIOD (UINT64_MAX >> RANDOM_BITS)

static __always_inline void *only_entry(void *map)
{
	uint32_t key = 0;

	return bpf_map_lookup_elem(map, &key);
}

static __always_inline void add_thread(uint64_t thread, struct stamps stamps, uint64_t flags,
				       struct opd_bpf_waiting *waiting)
{
	long err = bpf_map_update_elem(&op_waits, &thread, &stamps, flags);

	if (err && err != -EEXIST)
		__sync_fetch_and_add(&waiting->untimed, 1);
}

static __always_inline void note_leaving(const struct task_struct *task, bool is_preempted)
{
	uint64_t thread = (uint64_t)task;

	/* The kernel's own threads mostly wait for work. */
	if (task->flags & PF_KTHREAD)
		return;
	if (task->__state == TASK_DEAD) {
		bpf_map_delete_elem(&op_waits, &thread);
		return;
	}

	uint64_t now = bpf_ktime_get_ns();
	struct stamps stamps = { now, is_preempted ? now : 0 };
	struct stamps *known = bpf_map_lookup_elem(&op_waits, &thread);
	struct opd_bpf_waiting *waiting = only_entry(&op_waiting);

	if (known)
		*known = stamps;
	else if (waiting)
		add_thread(thread, stamps, BPF_ANY, waiting);
}

static __always_inline void note_waking(const struct task_struct *task)
{
	uint64_t thread = (uint64_t)task;

	if (task->flags & PF_KTHREAD)
		return;

	struct stamps *known = bpf_map_lookup_elem(&op_waits, &thread);
	struct opd_bpf_waiting *waiting = only_entry(&op_waiting);

	if (known && known->left_at && !known->woken_at)
		known->woken_at = bpf_ktime_get_ns();
	/* It has been asleep since before the start, unless there was no room to note otherwise.
	 * Or it is only now leaving another CPU, whose stamps are the right ones. */
	if (!known && waiting && waiting->started_at && !waiting->untimed)
		add_thread(thread, (struct stamps){ waiting->started_at, bpf_ktime_get_ns() },
			   BPF_NOEXIST, waiting);
}

/* A wait of a period or more counts as what it is. A shorter one counts as a period, with the
 * chance that makes that right on average. */
static __always_inline uint64_t weigh(uint64_t length, uint64_t period)
{
	if (length >= period)
		return length;
	return (bpf_get_prandom_u32() >> (32 - RANDOM_BITS)) * period >> RANDOM_BITS < length
		       ? period
		       : 0;
}

/* Any number of threads can wait at once. So a CPU doubles the period whenever it has taken a
 * second's worth of samples, and halves it after a quiet second. */
static __always_inline uint64_t period_at(struct pace *pace, uint64_t period, uint64_t now)
{
	uint64_t most = SECOND / period + 1;
	uint64_t seconds = now / SECOND - pace->second;

	if (seconds) {
		uint64_t quiet = seconds - (pace->samples > most / 4);

		pace->doublings -= quiet < pace->doublings ? (uint32_t)quiet : pace->doublings;
		pace->second += seconds;
		pace->samples = 0;
	} else if (pace->samples >= most && pace->doublings < MOST_DOUBLINGS) {
		pace->doublings++;
		pace->samples /= 2;
	}
	return period < LONGEST_PERIOD >> pace->doublings ? period << pace->doublings
							  : LONGEST_PERIOD;
}

static __always_inline void note_return(void *context)
{
	const struct task_struct *task = bpf_get_current_task_btf();
	uint64_t thread = (uint64_t)task;
	struct stamps *known =
		task->flags & PF_KTHREAD ? NULL : bpf_map_lookup_elem(&op_waits, &thread);
	const struct opd_bpf_waiting *waiting = only_entry(&op_waiting);
	struct pace *pace = only_entry(&op_paces);

	if (!known || !known->left_at || !waiting || !pace)
		return;

	struct stamps stamps = *known;
	uint64_t now = bpf_ktime_get_ns();

	known->left_at = 0;
	if (!waiting->started_at ||
	    (config.has_cgroup && bpf_current_task_under_cgroup(&op_cgroup, 0) != 1))
		return;

	/* The programs are attached some time before the start. */
	if (stamps.left_at < waiting->started_at)
		stamps.left_at = waiting->started_at;

	uint64_t period = period_at(pace, waiting->period, now);
	/* One that nobody woke has only given way. */
	uint64_t woken_at = stamps.woken_at > stamps.left_at ? stamps.woken_at : stamps.left_at;
	uint64_t blocked = weigh(woken_at - stamps.left_at, period);
	uint64_t runnable = now > woken_at ? weigh(now - woken_at, period) : 0;

	if (!(blocked | runnable))
		return;

	/* An event's program may interrupt this one, so it has scratch space of its own. */
	struct sample sample = take_sample(context, config.wait_counter,
					   config.cpu_limit + bpf_get_smp_processor_id());

	pace->samples++;
	if (blocked)
		send_sample(context, &sample, OPD_BPF_BLOCKED, blocked);
	if (runnable)
		send_sample(context, &sample, OPD_BPF_RUNNABLE, runnable);
}
