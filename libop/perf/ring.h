/* The reader's side of one perf_event ring. One thread at a time. */
#pragma once

#include <linux/perf_event.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "libop/perf/record.h"

struct op_ring {
	struct perf_event_mmap_page *control;
	const uint8_t *data;
	/* A power of two. */
	size_t size;
};

/** Whole records taken from a ring, contiguous even where they wrapped. Released with free(). */
struct op_chunk {
	struct op_chunk *next;
	size_t size;
	/* For the taker: which ring this came from. */
	uint32_t stream;
	/* The ring had no room for a record of the stated size: some may be lost after these. */
	bool was_full;
	_Alignas(uint64_t) uint8_t data[];
};

/** A chunk with room for @size bytes, or NULL. */
struct op_chunk *op_chunk_create(size_t size);

/** The record at @position; NULL at the end, or if its size makes no sense. */
static inline const struct perf_event_header *op_chunk_record(const struct op_chunk *chunk,
							      size_t position)
{
	const struct perf_event_header *header = (const void *)(chunk->data + position);
	size_t left = chunk->size - position;

	if (left < sizeof(*header) || !header->size || header->size % 8 || header->size > left)
		return NULL;
	return header;
}

/** Map the ring of event @fd. @size is a power of two and at least a page. */
int op_ring_map(struct op_ring *ring, int fd, size_t size);

/** Accepts a ring that is all zeros. */
void op_ring_unmap(struct op_ring *ring);

/** Copy out what the kernel has written and give the room back. *ret is NULL if there was nothing.
 *  Returns 0, or -ENOMEM with the records still in the ring. */
int op_ring_take(struct op_ring *ring, size_t largest_record, struct op_chunk **ret);

/** The same for samples with copies of stacks, which are cut down to the part that is filled. */
int op_ring_take_trimmed(struct op_ring *ring, const struct op_layout *layout,
			 struct op_chunk **ret);
