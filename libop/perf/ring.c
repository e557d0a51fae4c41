#include "libop/perf/ring.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

#include "libop/base/error.h"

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

int op_ring_take(struct op_ring *ring, size_t largest_record, struct op_chunk **ret)
{
	/* Acquire: the records up to the head are complete before we read them. */
	uint64_t head = __atomic_load_n(&ring->control->data_head, __ATOMIC_ACQUIRE);
	uint64_t tail = ring->control->data_tail;

	*ret = NULL;
	if (head == tail)
		return 0;

	struct op_chunk *chunk = op_chunk_create(MIN(head - tail, ring->size));

	if (!chunk)
		return -ENOMEM;

	size_t start = tail & (ring->size - 1);
	size_t before_wrap = MIN(chunk->size, ring->size - start);

	memcpy(chunk->data, ring->data + start, before_wrap);
	memcpy(chunk->data + before_wrap, ring->data, chunk->size - before_wrap);
	/* Release: we have finished reading before the kernel may write there again. */
	__atomic_store_n(&ring->control->data_tail, head, __ATOMIC_SEQ_CST);

	/* The ring may have filled while we copied. The kernel always leaves a byte free. */
	head = __atomic_load_n(&ring->control->data_head, __ATOMIC_SEQ_CST);
	chunk->was_full = head - tail + largest_record >= ring->size;
	*ret = chunk;
	return 0;
}
