/* What a way of unwinding asks of the sampling events and their rings. */
#pragma once

#include "daemon/opd_bpf.h"
#include "libop/control/settings.h"

/** All zeros is for samples without stacks. */
struct opd_stacking {
	/* What the settings come to on this machine. */
	enum op_unwinding method;
	/* Why that is not BPF, although they leave the choice; or "". */
	struct op_error fallback;
	/* NULL unless some samples come from its programs. */
	struct opd_bpf *bpf;
	/* Found only if waits are timed. */
	struct opd_scheduler scheduler;
	/* The most frames in a chain of the kernel's. */
	uint32_t chain_depth;
};

/** Where the events are. */
struct opd_stacking_scope {
	/* They are on CPUs below this, or on tasks if it is 0. */
	uint32_t cpu_limit;
	/* That of the settings, or -1. */
	int cgroup_fd;
	/* As in opd_target. */
	uint32_t pid;
};

/** The caller destroys stacking->bpf. */
int opd_stacking_choose(struct opd_stacking *stacking, const struct op_settings *settings,
			struct opd_stacking_scope scope, struct op_error *error);

/** Adapt the finished @sampling attributes of @event. Returns those of the event that is to
 *  write their samples instead, or all zeros. */
struct perf_event_attr opd_stacking_adapt(struct opd_stacking *stacking,
					  const struct op_event *event,
					  struct perf_event_attr *sampling);

/** At least @wanted, for about so many samples a second. */
size_t opd_stacking_ring_size(const struct opd_stacking *stacking, const struct op_event *event,
			      uint64_t rate, size_t wanted);

/** Below this a ring is of no use; or 0. */
size_t opd_stacking_smallest_ring(const struct opd_stacking *stacking);
