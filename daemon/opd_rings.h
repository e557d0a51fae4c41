/* The kernel's side of a recording: on every online CPU a ring for side records and one per event.
 * A CPU that is offline has their places, so that a ring's number never changes. */
#pragma once

#include "daemon/opd_hierarchy.h"
#include "daemon/opd_stacking.h"
#include "libop/base/array.h"
#include "libop/control/settings.h"
#include "libop/perf/counter.h"
#include "libop/perf/order.h"

/** Whom to sample. All zeros is everybody. */
struct opd_target {
	/* Only this process and its descendants. */
	uint32_t pid;
	/* The process waits to exec a command, and counts from then on. */
	bool is_command;
	/* Attach the events to its tasks, which needs no privilege, rather than to the CPUs. */
	bool per_task;
};

struct opd_ring {
	struct op_ring ring;
	struct op_stream stream;
	/* The events that write to it; the first is the one that is mapped. None in a vacant place.
	 */
	OP_ARRAY(int) fds;
	/* If a BPF program writes the samples, to the first event: what attaches it to the second,
	 * or -1, and how much it may copy. */
	int link_fd;
	struct opd_bpf_allowance *allowance;
	/* By the events that had this place before. */
	uint64_t lost_earlier;
	/* The times of its events at the last opd_rings_take_turns(). */
	struct op_count turns;
};

struct opd_rings {
	/* A row of places for the side event, and then one for each event. */
	OP_ARRAY(struct opd_ring) all;
	uint32_t row_length;
	/* How many CPUs have a side ring. */
	uint32_t cpu_count;
	struct opd_plan *plan;
	/* What their records say about cgroups. */
	struct opd_hierarchy hierarchy;
	struct opd_stacking stacking;
	/* The side records tell of all mappings, not only of code. */
	bool has_regions;
	/* NULL unless waits are timed. */
	struct opd_bpf_waiting *waiting;
	/* How much may wait once it has been taken out of them, if they hold less. */
	size_t queue_size;
	/* As the kernel took them; the side event's is not among them. */
	struct perf_event_attr attrs[OP_MAX_EVENTS];
};

static inline bool opd_ring_is_side(const struct opd_ring *ring)
{
	return ring->stream.counter == OP_NO_COUNTER;
}

/** Call before the ring is emptied. */
static inline void opd_ring_renew_allowance(const struct opd_ring *ring)
{
	if (ring->allowance)
		__atomic_store_n(&ring->allowance->bytes, (int64_t)ring->ring.size / 2,
				 __ATOMIC_RELAXED);
}

/** Open the events, disabled, into the zeroed @rings, which the caller closes whatever the result.
 *  The rings come out smaller than asked if the kernel will not lock that much memory. */
int opd_rings_open(struct opd_rings *rings, const struct op_settings *settings,
		   struct opd_target target, struct op_error *error);

void opd_rings_close(struct opd_rings *rings);

/** Give the CPU of the side ring @column the rings that it lacks, turned on. Returns -ENODEV if it
 * is offline. */
int opd_rings_open_cpu(struct opd_rings *rings, uint32_t column, struct op_error *error);

/** Vacate that CPU's places. Records that are still in its rings are gone. */
void opd_rings_close_cpu(struct opd_rings *rings, uint32_t column);

/** Whether the events are those of a cgroup that has been removed. */
bool opd_rings_have_lost_cgroup(const struct opd_rings *rings);

/** Turn the side events, or the sampling ones, on or off. */
void opd_rings_switch(const struct opd_rings *rings, bool side, bool on);

/** Give a counter's events, also those yet to be opened, this period; or frequency, if they have
 *  one. After a failure some may have it. */
int opd_rings_set_rate(struct opd_rings *rings, uint32_t counter, uint64_t value);

/** The kernel's count of the records that it dropped, for want of room or for other reasons;
 *  0 if the kernel is too old to tell. */
uint64_t opd_ring_lost(const struct opd_ring *ring);

/** For how long, since the last call, an event has wanted a hardware counter and had one. Zeros
 *  for one that needs none. */
struct op_count opd_rings_take_turns(struct opd_rings *rings, uint32_t counter);

/** For how long the event of a ring that is not vacant has been on. It stands still for good once
 * the CPU has been offline. Asking interrupts that CPU. */
uint64_t opd_ring_time_enabled(const struct opd_ring *ring);
