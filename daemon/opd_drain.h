/* A thread that does nothing but empty the rings into a bounded queue, so that whatever holds up
 * the recorder does not at once cost samples. When the queue is full, records stay in the rings and
 * the kernel counts those that it then drops; side records have room of their own. */
#pragma once

#include "daemon/opd_rings.h"

struct opd_drain;

/** Start draining @rings, which must outlive it. */
int opd_drain_start(struct opd_rings *rings, struct opd_drain **ret);

/** Accepts NULL. */
void opd_drain_destroy(struct opd_drain *drain);

/** Readable a few times a second, and whenever a ring was filling up. */
int opd_drain_fd(const struct opd_drain *drain);

struct opd_batch {
	/* A list, oldest first. A chunk's stream is its ring's position. The taker frees them. */
	struct op_chunk *chunks;
	/* What the kernel wrote before this time is in this batch or an earlier one. */
	uint64_t complete_until;
};

/** Take what is queued, and with @up_to_now also what is in the rings. */
struct opd_batch opd_drain_take(struct opd_drain *drain, bool up_to_now);
