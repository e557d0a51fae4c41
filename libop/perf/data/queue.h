/* Holds records until it is known that none before them will come, and sorts them by time. */
#pragma once

#include "libop/base/array.h"
#include "libop/base/buffer.h"
#include "libop/perf/record.h"

struct op_data_queued {
	uint64_t time;
	uint32_t offset;
	uint32_t event;
};

/** All zeros is an empty one. */
struct op_data_queue {
	OP_ARRAY(struct op_data_queued) entries;
	struct op_buffer bytes;
	/* The entries from the one to the other may go. */
	size_t next;
	size_t due;
	/* Kept for their memory. */
	OP_ARRAY(struct op_data_queued) spare_entries;
	struct op_buffer spare_bytes;
};

void op_data_queue_free(struct op_data_queue *queue);

/** Only while none is due, and up to 4 GiB. */
int op_data_queue_add(struct op_data_queue *queue, const struct perf_event_header *header,
		      uint64_t time, uint32_t event);

/** Make those up to @time due. Of equal times, the one that came first goes first. */
int op_data_queue_release(struct op_data_queue *queue, uint64_t time);

/** The next that is due, or NULL. It and *header are valid until the next addition. */
const struct op_data_queued *op_data_queue_take(struct op_data_queue *queue,
						const struct perf_event_header **header);
