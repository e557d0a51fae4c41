/* A thread that does nothing but empty the rings into a bounded queue, so that whatever holds up
 * the recorder does not at once cost samples. When the queue is full, records stay in the rings and
 * the kernel counts those that it then drops; side records have room of their own. */
#pragma once

#include "daemon/opd_familiar.h"
#include "daemon/opd_rings.h"

struct opd_drain;

/** Start draining @rings. Between its rounds it glances at the side rings, every @glance while they
 *  are busy and less often otherwise; or, where those are rare, when the BPF program rings.
 * @familiar may be NULL; it and the rings must outlive this. */
int opd_drain_start(struct opd_rings *rings, const struct opd_familiar *familiar, uint64_t glance,
		    struct opd_drain **ret);

/** Accepts NULL. */
void opd_drain_destroy(struct opd_drain *drain);

/** Empty the rings and keep off them, so that the caller can open and close some, until the resume.
 */
void opd_drain_pause(struct opd_drain *drain);
void opd_drain_resume(struct opd_drain *drain);

void opd_drain_set_glance(struct opd_drain *drain, uint64_t glance);

/** Make a round at least this often, as far as the glances allow, and in any case twice a
 * second. Until the first call, every glance is one. */
void opd_drain_set_pace(struct opd_drain *drain, uint64_t interval);

/** What its thread has used. */
uint64_t opd_drain_cpu_time(const struct opd_drain *drain);

/** Readable after each round, and when a glance has found something that is not familiar. */
int opd_drain_fd(const struct opd_drain *drain);

struct opd_batch {
	/* A list, oldest first. A chunk's stream is its ring's position. The taker frees them. */
	struct op_chunk *chunks;
	/* What the kernel wrote before this time is in this batch or an earlier one. */
	uint64_t complete_until;
};

/** Take what is queued, and with @up_to_now also what is in the rings. */
struct opd_batch opd_drain_take(struct opd_drain *drain, bool up_to_now);
