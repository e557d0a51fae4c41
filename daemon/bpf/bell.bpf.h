/* Wakes the recorder when a sample is in code that it had better look at before that is gone. So it
 * need not wake up on a timer to see if there is any. */
#pragma once

#include "daemon/bpf/kernel.bpf.h"

enum { HEARD_BITS = 10 };

/* The recorder sets the size. */
struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
} op_bell SEC(".maps");

/* What it has been rung for. */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, 1 << HEARD_BITS);
	__type(key, uint32_t);
	__type(value, uint64_t);
} op_heard SEC(".maps");

/* Once for each program that a process runs, and each @subject. */
__noinline int ring_bell(uint64_t subject)
{
	const struct task_struct *task = bpf_get_current_task_btf();
	uint64_t cause =
		(((uint64_t)task->tgid << 32 | (uint32_t)task->self_exec_id) * GOLDEN_RATIO +
		 subject) *
		GOLDEN_RATIO;
	uint32_t key = (uint32_t)(cause >> (64 - HEARD_BITS));
	uint64_t *heard = bpf_map_lookup_elem(&op_heard, &key);

	if (heard && *heard != cause && !bpf_ringbuf_output(&op_bell, &key, sizeof(key), 0))
		*heard = cause;
	return 0;
}
