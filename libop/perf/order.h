/* Merges the records of many rings by time and decodes them.
 *
 * Side records (mappings, tasks) come out in strict order, and every sample comes out between the
 * side records that surround it in time. Samples of different rings are not ordered among
 * themselves: counting does not need it, and a run from one CPU is far cheaper to resolve. */
#pragma once

#include "libop/perf/record.h"
#include "libop/perf/ring.h"

struct op_stream {
	struct op_layout layout;
	/* OP_NO_COUNTER for a stream of side records. */
	uint32_t counter;
	/* What records get when their layout lacks these fields. */
	uint32_t cpu;
	uint64_t period;
};

struct op_order;

/** Copies @streams. Returns 0 or -ENOMEM. */
int op_order_create(const struct op_stream *streams, size_t count, struct op_order **ret);
void op_order_destroy(struct op_order *order);

/** Show @sink the mappings and execs in @chunk ahead of their turn. */
void op_order_preview(const struct op_order *order, const struct op_chunk *chunk,
		      const struct op_sink *sink);

/** The time of the last record in @chunk. */
uint64_t op_order_last_time(const struct op_order *order, const struct op_chunk *chunk);

/** Take over @chunk, which continues stream number chunk->stream. */
void op_order_add(struct op_order *order, struct op_chunk *chunk);

/** The samples of @stream that are released from now on were taken with this period. */
void op_order_set_period(struct op_order *order, size_t stream, uint64_t period);

/** Hand every record from before @until to @sink. */
void op_order_release(struct op_order *order, uint64_t until, const struct op_sink *sink);

/** The kernel says that @stream has lost @total records so far. Pass on what is new as a LOST
 *  record; the kernel's own, which waits for its next write, then does not count them again. */
void op_order_report_lost(struct op_order *order, size_t stream, uint64_t total,
			  const struct op_sink *sink);
