/* Sends a sample, with the current task's user stack, into a ring. */
#pragma once

#include "daemon/bpf/walk.bpf.h"

/* The recorder sets the sizes. These two are by ring. */
struct {
	__uint(type, BPF_MAP_TYPE_PERF_EVENT_ARRAY);
	__type(key, uint32_t);
	__type(value, uint32_t);
} op_rings SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE);
	__type(key, uint32_t);
	__type(value, struct opd_bpf_allowance);
} op_allowances SEC(".maps");

/* One for each CPU, since the kernel runs no event's program within another's; then the same for
 * waits. */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__type(key, uint32_t);
	__type(value, struct op_walk);
} op_walks SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE);
	__uint(max_entries, OPD_BPF_VERDICTS);
	__type(key, uint32_t);
	__type(value, struct opd_bpf_verdict);
} op_verdicts SEC(".maps");

enum { MOST_ANCESTORS = 32, OUTER_END = 12 << 10 };

enum user_code { NO_USER_CODE, USER_CODE_OF_32_BITS, USER_CODE };

/* Read into walk->frame what the kernel has saved on the way in. That layout is part of its ABI. */
static __always_inline enum user_code take_registers(struct op_walk *walk)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct op_frame *frame = &walk->frame;
	const volatile uint64_t *saved = (void *)bpf_task_pt_regs(task);

	if (!task->mm || (task->flags & PF_KTHREAD))
		return NO_USER_CODE;
	frame->known = 0;
	frame->is_interrupted = true;
	frame->is_in_chain = false;
#ifdef OP_FOR_ARM64
	enum { STATE = ARM64_VALUES, STATE_OF_32_BITS = 0x10 };

#pragma unroll
	for (uint32_t i = 0; i < ARM64_VALUES; i++)
		set_register(frame, i, saved[i]);

	bool is_narrow = saved[STATE] & STATE_OF_32_BITS;
#else
	enum { SEGMENT = 17, SAVED = 20, SEGMENT_OF_32_BITS = 0x23, OTHER = 0xff };
	const uint8_t order[SAVED] = { 15, 14, 13, 12, 6, 3,	 11, 10,    9,	   8,
				       0,  2,  1,  4,  5, OTHER, PC, OTHER, OTHER, 7 };

#pragma unroll
	for (uint32_t i = 0; i < SAVED; i++)
		if (order[i] != OTHER)
			set_register(frame, order[i], saved[i]);

	bool is_narrow = *(const volatile uint16_t *)&saved[SEGMENT] == SEGMENT_OF_32_BITS;
#endif
	/* The kernel's workers for a process, such as io_uring's, have none. */
	if (!frame->pc)
		return NO_USER_CODE;
	return is_narrow ? USER_CODE_OF_32_BITS : USER_CODE;
}

static __always_inline uint64_t current_task_token(void)
{
	const struct task_struct *task = bpf_get_current_task_btf();

	return ((uint64_t)task->tgid << 32 | (uint32_t)task->self_exec_id) +
	       bpf_get_current_cgroup_id() * GOLDEN_RATIO;
}

/* It cannot tell an orphan from a stranger, and knows of no excluded cgroups. */
static __always_inline bool seems_recorded(void)
{
	const struct task_struct *task = bpf_get_current_task_btf();
	int left = MOST_ANCESTORS;

	for (; config.followed && left && (uint32_t)task->tgid != config.followed; left--) {
		if (!task->tgid)
			return false;
		task = task->real_parent;
	}
	return true;
}

static __always_inline bool is_recorded(uint64_t task)
{
	uint32_t key = (uint32_t)(task % OPD_BPF_VERDICTS);
	const struct opd_bpf_verdict *verdict = bpf_map_lookup_elem(&op_verdicts, &key);

	return verdict && verdict->task == task && bpf_ktime_get_ns() < verdict->until
		       ? verdict->is_recorded
		       : seems_recorded();
}

/* Copy up to @end or that of the page to walk->bytes[@at]. Returns the size, or 0. */
__noinline int copy_page(struct op_walk *walk, uint64_t at, uint64_t address, uint64_t end)
{
	uint64_t size = SMALLEST_PAGE - address % SMALLEST_PAGE;

	if (size > end - address)
		size = end - address;
	OPAQUE(size);
	if (!walk || at > OPD_BPF_LARGEST_STACK || size > SMALLEST_PAGE ||
	    bpf_probe_read_user(walk->bytes + at, (uint32_t)size, (void *)address))
		return 0;
	return (int)size;
}

/* The same for any number of pages. Returns where they end in walk->bytes. */
__noinline int copy_pages(struct op_walk *walk, uint64_t at, uint64_t address, uint64_t end)
{
	for (int i = 0; i <= OPD_BPF_LARGEST_STACK / SMALLEST_PAGE + 1 && address < end; i++) {
		uint64_t size = (uint32_t)copy_page(walk, at, address, end);

		if (!size)
			break;
		at += size;
		address += size;
	}
	return (int)(at & -(uint64_t)WORD);
}

/* How much can be read before @end, up to @most. Pages that were never touched cannot. */
__noinline int readable_before(uint64_t end, uint64_t most)
{
	uint64_t start = end;
	uint8_t byte;

	for (int i = 0; i <= OPD_BPF_LARGEST_STACK / SMALLEST_PAGE + 1 && end - start < most; i++) {
		if (bpf_probe_read_user(&byte, sizeof(byte), (void *)(start - 1)))
			break;
		start = (start - 1) & -(uint64_t)SMALLEST_PAGE;
	}
	return (int)(end - start < most ? end - start : most);
}

/* Where the stack ends, or 0. */
static __always_inline uint64_t outer_end_of(struct op_walk *walk)
{
	uint64_t address = stack_pointer_of(walk);
	uint64_t arguments = bpf_get_current_task_btf()->mm->start_stack;

	if (!find_stack(walk))
		return 0;
	/* The environment is above them, and no frame. */
	return arguments - address < walk->stack.end - address ? arguments : walk->stack.end;
}

/* Append the handover and the stack to the frames. Returns where they end in walk->bytes. */
__noinline int hand_over(struct op_walk *walk, uint32_t ring)
{
	struct opd_bpf_allowance *allowance = bpf_map_lookup_elem(&op_allowances, &ring);

	if (!walk || !allowance)
		return 0;

	uint64_t at = walk->report.frame_count % OPD_BPF_MOST_FRAMES * (uint64_t)WORD;
	struct opd_bpf_handover *handover = (void *)(walk->bytes + at);
	uint64_t address = stack_pointer_of(walk);

	handover->frame = walk->frame;
	handover->file = walk->missing_file;
	handover->offset = walk->missing_offset;
	handover->modified_if_deleted = walk->modified_if_deleted;
	handover->task = current_task_token();
	handover->outer_size = 0;
	at += sizeof(*handover);
	if (allowance->bytes <= 0 || !is_recorded(handover->task))
		return (int)at;

	uint64_t end = outer_end_of(walk);
	uint64_t room = OPD_BPF_LARGEST_STACK - at;
	uint64_t size = end - address <= room ? end - address : room - OUTER_END;

	size = (uint32_t)copy_pages(walk, at, address, address + size) - at;
	at += size;
	if (address + size < end) {
		handover->outer_start = end - (uint32_t)readable_before(end, room - size);
		handover->outer_size =
			(uint32_t)copy_pages(walk, at, handover->outer_start, end) - at;
		at += handover->outer_size;
	}
	return (int)at;
}

static __always_inline uint64_t take_chain(void *context, struct op_walk *walk)
{
	long size = bpf_get_stack(context, walk->frames, config.depth * WORD, BPF_F_USER_STACK);

	walk->report.ending = OPD_BPF_AS_CHAIN;
	walk->report.frame_count = (uint16_t)(size > 0 ? (uint64_t)size / WORD : 0);
	return walk->report.frame_count * (uint64_t)WORD;
}

/* Returns the size of what follows the report. */
static __always_inline uint64_t take_stack(void *context, struct op_walk *walk, uint32_t ring)
{
	enum user_code code = config.depth ? take_registers(walk) : NO_USER_CODE;

	walk->report.frame_count = 0;
	walk->report.ending = OP_STEP_WAS_OUTERMOST;
	if (code == NO_USER_CODE)
		return 0;
	if (code == USER_CODE_OF_32_BITS)
		ring_bell(0);
	if (code == USER_CODE_OF_32_BITS || config.wants_chains)
		return take_chain(context, walk);
	walk_stack(walk);
	return walk->report.ending == OPD_BPF_HANDED_OVER
		       ? (uint32_t)hand_over(walk, ring)
		       : walk->report.frame_count * (uint64_t)WORD;
}

struct sample {
	/* NULL if there is none. */
	struct op_walk *walk;
	uint64_t size;
	uint32_t ring;
};

/* It is in op_walks[@scratch]. */
static __always_inline struct sample take_sample(void *context, uint32_t counter, uint32_t scratch)
{
	struct sample sample = { bpf_map_lookup_elem(&op_walks, &scratch),
				 .ring = counter * config.cpu_limit + bpf_get_smp_processor_id() };

	if (sample.walk)
		sample.size = take_stack(context, sample.walk, sample.ring);
	return sample;
}

static __always_inline void send_sample(void *context, const struct sample *sample,
					enum opd_bpf_state state, uint64_t weight)
{
	uint64_t size = sample->size;

	OPAQUE(size);
	if (!sample->walk || size > OPD_BPF_LARGEST_STACK)
		return;

	struct opd_bpf_report *report = &sample->walk->report;
	uint32_t ring = sample->ring;
	struct opd_bpf_allowance *allowance = report->ending == OPD_BPF_HANDED_OVER
						      ? bpf_map_lookup_elem(&op_allowances, &ring)
						      : NULL;

	/* Only here, since a wait may be sent twice. */
	if (allowance)
		allowance->bytes -= (int64_t)size;
	report->state = (uint8_t)state;
	report->weight = weight;
	/* The kernel puts the size in front. */
	bpf_perf_event_output(context, &op_rings, ring, &report->frame_count,
			      sizeof(*report) - sizeof(report->size) + size);
}
