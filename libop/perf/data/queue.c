#include "libop/perf/data/queue.h"

#include <string.h>
#include <sys/param.h>

#define SWAP(a, b)                                                                                 \
	do {                                                                                       \
		char first[sizeof(a)];                                                             \
		memcpy(first, &(a), sizeof(a));                                                    \
		memcpy(&(a), &(b), sizeof(a));                                                     \
		memcpy(&(b), first, sizeof(a));                                                    \
	} while (0)

void op_data_queue_free(struct op_data_queue *queue)
{
	op_array_free(&queue->entries);
	op_array_free(&queue->spare_entries);
	op_buffer_free(&queue->bytes);
	op_buffer_free(&queue->spare_bytes);
}

static const struct perf_event_header *record_at(const struct op_buffer *bytes, uint32_t offset)
{
	return (const void *)(bytes->data + offset);
}

static uint32_t store(struct op_buffer *bytes, const struct perf_event_header *header)
{
	size_t offset = bytes->size;
	void *room = op_buffer_extend(bytes, roundup(header->size, sizeof(uint64_t)));

	if (room)
		memcpy(room, header, header->size);
	return (uint32_t)offset;
}

static void drop_taken(struct op_data_queue *queue)
{
	size_t count = 0;

	SWAP(queue->bytes, queue->spare_bytes);
	queue->bytes.size = 0;
	for (size_t i = queue->next; i < queue->entries.count; i++) {
		struct op_data_queued entry = queue->entries.items[i];

		entry.offset = store(&queue->bytes, record_at(&queue->spare_bytes, entry.offset));
		queue->entries.items[count++] = entry;
	}
	queue->entries.count = count;
	queue->next = queue->due = 0;
}

int op_data_queue_add(struct op_data_queue *queue, const struct perf_event_header *header,
		      uint64_t time, uint32_t event)
{
	/* Not sooner, so that a record which has long to wait is not moved again and again. */
	if (queue->next > queue->entries.count / 2)
		drop_taken(queue);

	struct op_data_queued entry = { time, store(&queue->bytes, header), event };

	return !queue->bytes.failed && op_array_push(&queue->entries, entry) ? 0 : -ENOMEM;
}

static size_t end_of_run(const struct op_data_queued *entries, size_t start, size_t count)
{
	size_t end = MIN(start + 1, count);

	while (end < count && entries[end - 1].time <= entries[end].time)
		end++;
	return end;
}

/* Merge the ascending runs by pairs; they are few, one for each ring. Returns how many are left. */
static size_t merge_runs(const struct op_data_queued *from, size_t count, struct op_data_queued *to)
{
	size_t runs = 0;

	for (size_t left = 0; left < count; runs++) {
		size_t middle = end_of_run(from, left, count);
		size_t end = end_of_run(from, middle, count);

		for (size_t right = middle; left < middle || right < end;)
			*to++ = right == end || (left < middle &&
						 from[left].time <= from[right].time)
					? from[left++]
					: from[right++];
		left = end;
	}
	return runs;
}

int op_data_queue_release(struct op_data_queue *queue, uint64_t time)
{
	size_t count = queue->entries.count - queue->next;

	if (!count)
		return 0;
	if (!op_array_reserve(&queue->spare_entries, count))
		return -ENOMEM;

	struct op_data_queued *waiting = queue->entries.items + queue->next;

	for (size_t runs = end_of_run(waiting, 0, count) < count ? 2 : 1; runs > 1;) {
		runs = merge_runs(waiting, count, queue->spare_entries.items);
		memcpy(waiting, queue->spare_entries.items, count * sizeof(*waiting));
	}
	for (queue->due = queue->next;
	     queue->due < queue->entries.count && queue->entries.items[queue->due].time <= time;)
		queue->due++;
	return 0;
}

const struct op_data_queued *op_data_queue_take(struct op_data_queue *queue,
						const struct perf_event_header **header)
{
	if (queue->next == queue->due)
		return NULL;

	const struct op_data_queued *entry = &queue->entries.items[queue->next++];

	*header = record_at(&queue->bytes, entry->offset);
	return entry;
}
