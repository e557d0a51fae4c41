#include "daemon/opd_stacking.h"

#include <sys/param.h>
#include <unistd.h>

#include "daemon/opd_budget.h"
#include "libop/unwind/walk.h"

enum {
	/* A record's size has 16 bits, and the kernel shortens the copy to fit. */
	COPY_SIZE = 63 << 10,
	/* What fits beside the largest report of the BPF program. */
	LONGEST_CHAIN_WITH_REPORT = 127,
	LARGEST_RING = 16 << 20,
	FEWEST_COPIES = 4,
};

_Static_assert((int)OP_MAX_DEPTH <= (int)OPD_BPF_MOST_FRAMES, "the program can take any depth");

static int load(struct opd_stacking *stacking, const struct op_settings *settings,
		uint32_t cpu_limit, struct op_error *error)
{
	struct opd_bpf_options options = {
		.config = { OPD_BPF_WALK, (uint32_t)settings->depth, cpu_limit,
			    (uint32_t)getpagesize() },
		.counter_count = (uint32_t)settings->event_count,
		.table_bytes = opd_budget_of(settings->max_memory, settings->event_count).shelf,
	};

	if (!cpu_limit)
		return op_fail(error, -EPERM,
			       "BPF needs the right to sample whole CPUs; run as root");
	return opd_bpf_load(&options, &stacking->bpf, error);
}

int opd_stacking_choose(struct opd_stacking *stacking, const struct op_settings *settings,
			uint32_t cpu_limit, struct op_error *error)
{
	enum op_unwinding wanted = settings->depth ? settings->unwinding : OP_UNWIND_FP;
	int err = 0;

	stacking->method = wanted;
	if (wanted == OP_UNWIND_FP)
		return 0;
	if (!op_native_architecture()) {
		stacking->method = OP_UNWIND_FP;
		err = op_fail(&stacking->fallback, -ENOTSUP, "unwind tables need x86-64 or arm64");
	} else if (wanted != OP_UNWIND_TABLES) {
		err = load(stacking, settings, cpu_limit, &stacking->fallback);
		stacking->method = err ? OP_UNWIND_TABLES : OP_UNWIND_BPF;
	}
	return err && wanted != OP_UNWIND_AUTO
		       ? op_fail(error, err, "--unwind=%s: %s", op_unwinding_name(wanted),
				 stacking->fallback.message)
		       : 0;
}

struct perf_event_attr opd_stacking_adapt(struct opd_stacking *stacking,
					  struct perf_event_attr *sampling)
{
	struct perf_event_attr output = { 0 };

	if (stacking->method == OP_UNWIND_TABLES) {
		sampling->sample_type |= PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER;
		sampling->sample_regs_user = op_walk_register_mask(op_native_architecture());
		sampling->sample_stack_user = COPY_SIZE;
	} else if (stacking->method == OP_UNWIND_BPF) {
		sampling->sample_max_stack =
			MIN(sampling->sample_max_stack, LONGEST_CHAIN_WITH_REPORT);
		output = op_event_output_attr(sampling);
		/* The kernel works out all its fields before it asks the program. */
		sampling->sample_type = PERF_SAMPLE_TID | PERF_SAMPLE_TIME;
	}
	stacking->chain_depth = sampling->sample_max_stack;
	return output;
}

size_t opd_stacking_ring_size(const struct opd_stacking *stacking, uint64_t rate, size_t wanted)
{
	/* The kernel gives each of its copies the whole room, however shallow the stack. The
	 * program's take what they need, and are few. */
	uint64_t copies = stacking->method == OP_UNWIND_TABLES ? MAX(rate / 20, 64)
			  : stacking->method == OP_UNWIND_BPF  ? MAX(rate / 160, 8)
							       : 0;
	size_t size = wanted;

	while (size < LARGEST_RING && size / COPY_SIZE < copies)
		size *= 2;
	return size;
}

size_t opd_stacking_smallest_ring(const struct opd_stacking *stacking)
{
	return stacking->method == OP_UNWIND_FP ? 0 : FEWEST_COPIES * COPY_SIZE;
}
