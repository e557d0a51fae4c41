#include "libop/perf/ring.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

#include "libop/base/error.h"

enum { WORD = sizeof(uint64_t) };

struct op_chunk *op_chunk_create(size_t size)
{
	struct op_chunk *chunk = malloc(sizeof(*chunk) + size);

	if (chunk)
		*chunk = (struct op_chunk){ .size = size };
	return chunk;
}

int op_ring_map(struct op_ring *ring, int fd, size_t size)
{
	size_t page = (size_t)getpagesize();
	/* A writable mapping tells the kernel not to overwrite what we have not read. */
	void *memory = mmap(NULL, page + size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

	if (memory == MAP_FAILED)
		return op_errno();
	*ring = (struct op_ring){ memory, (const uint8_t *)memory + page, size };
	return 0;
}

void op_ring_unmap(struct op_ring *ring)
{
	if (ring->control)
		munmap(ring->control, (size_t)getpagesize() + ring->size);
	*ring = (struct op_ring){ 0 };
}

static void copy_out(const struct op_ring *ring, uint64_t position, void *to, size_t size)
{
	size_t start = position & (ring->size - 1);
	size_t before_wrap = MIN(size, ring->size - start);

	memcpy(to, ring->data + start, before_wrap);
	memcpy((char *)to + before_wrap, ring->data, size - before_wrap);
}

/* Acquire: the records up to the head are complete before we read them. */
static uint64_t read_head(const struct op_ring *ring)
{
	return __atomic_load_n(&ring->control->data_head, __ATOMIC_ACQUIRE);
}

/* Give the kernel back all up to @head. Returns whether the ring has been full. */
static bool release(struct op_ring *ring, uint64_t head, size_t largest_record)
{
	uint64_t tail = ring->control->data_tail;

	/* Release: we have finished reading before the kernel may write there again. */
	__atomic_store_n(&ring->control->data_tail, head, __ATOMIC_SEQ_CST);

	/* The ring may have filled while we copied. The kernel always leaves a byte free. */
	head = __atomic_load_n(&ring->control->data_head, __ATOMIC_SEQ_CST);
	return head - tail + largest_record >= ring->size;
}

int op_ring_take(struct op_ring *ring, size_t largest_record, struct op_chunk **ret)
{
	uint64_t head = read_head(ring);
	uint64_t tail = ring->control->data_tail;

	*ret = NULL;
	if (head == tail)
		return 0;
	*ret = op_chunk_create(MIN(head - tail, ring->size));
	if (!*ret)
		return -ENOMEM;
	copy_out(ring, tail, (*ret)->data, (*ret)->size);
	(*ret)->was_full = release(ring, head, largest_record);
	return 0;
}

/* Copy the record at *position to @to, unless that is NULL, and step over it. Returns the copy's
 * size. @scratch has room for any record. */
static size_t trim_record(const struct op_ring *ring, const struct op_layout *layout,
			  uint64_t *position, uint64_t head, void *scratch, char *to)
{
	size_t start = *position & (ring->size - 1);
	const struct perf_event_header *header = (const void *)(ring->data + start);
	size_t size = header->size;
	struct op_sample sample;

	/* What follows a header that makes no sense is for the decoder to count as damage. */
	if (size < sizeof(*header) || size % WORD || size > head - *position) {
		size = MIN(head - *position, ring->size);
		if (to)
			copy_out(ring, *position, to, size);
		*position = head;
		return size;
	}
	if (size > ring->size - start) {
		copy_out(ring, *position, scratch, size);
		header = scratch;
	}
	*position += size;

	bool has_copy = header->type == PERF_RECORD_SAMPLE &&
			op_sample_decode(layout, header, &sample) && sample.user_stack.data;
	size_t before =
		has_copy ? (size_t)(sample.user_stack.data - (const uint8_t *)header) : size;
	uint64_t room =
		has_copy ? *((const uint64_t *)(const void *)sample.user_stack.data - 1) : 0;
	uint64_t kept =
		has_copy ? MIN(room, roundup(MAX(sample.user_stack.size, 1), sizeof(room))) : 0;

	if (to) {
		memcpy(to, header, before + kept);
		memcpy(to + before + kept, (const char *)header + before + room,
		       size - before - room);
		((struct perf_event_header *)(void *)to)->size = (uint16_t)(size - room + kept);
		if (has_copy)
			memcpy(to + before - WORD, &kept, WORD);
	}
	return size - room + kept;
}

int op_ring_take_trimmed(struct op_ring *ring, const struct op_layout *layout,
			 struct op_chunk **ret)
{
	uint64_t scratch[(UINT16_MAX + 1) / WORD];
	uint64_t head = read_head(ring);
	size_t size = 0;

	for (uint64_t at = ring->control->data_tail; at != head;)
		size += trim_record(ring, layout, &at, head, scratch, NULL);
	*ret = size ? op_chunk_create(size) : NULL;
	if (!*ret)
		return size ? -ENOMEM : 0;
	size = 0;
	for (uint64_t at = ring->control->data_tail; at != head;)
		size += trim_record(ring, layout, &at, head, scratch, (char *)(*ret)->data + size);
	(*ret)->was_full = release(ring, head, UINT16_MAX);
	return 0;
}
