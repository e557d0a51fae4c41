/* A ring in plain memory, with the test in the kernel's place. */
#include <linux/perf_event.h>

#include "libop/perf/ring.h"
#include "tests/unit/subjects.h"
#include "tests/unit/support.h"

enum { RING_SIZE = 256, LARGEST_RECORD = 64 };

/* The second start lets the positions overflow. */
static const uint64_t starts[] = { 0, UINT64_C(0) - 4 * RING_SIZE };

START_TEST(bytes_come_out_once_and_in_order_across_the_wrap)
{
	struct perf_event_mmap_page control = { .data_head = starts[_i], .data_tail = starts[_i] };
	uint8_t data[RING_SIZE];
	struct op_ring ring = { &control, data, RING_SIZE };
	struct rng rng = { 0 };

	for (int round = 0; round < 2000; round++) {
		OP_AUTO(op_freep) struct op_chunk *chunk = NULL;
		size_t size = (size_t)rng_below(&rng, RING_SIZE / 8) * 8;
		uint8_t written[RING_SIZE];

		for (size_t i = 0; i < size; i++)
			data[control.data_head++ % RING_SIZE] = written[i] =
				(uint8_t)rng_next(&rng);
		require_ok(op_ring_take(&ring, LARGEST_RECORD, &chunk));
		require(control.data_tail == control.data_head);
		require(size ? chunk && chunk->size == size && !memcmp(chunk->data, written, size)
			     : !chunk);
	}
}
END_TEST

/* The kernel always leaves a byte free, so that a full ring does not look empty. */
START_TEST(ring_was_full_if_the_kernel_would_have_refused_the_largest_record)
{
	uint8_t data[RING_SIZE] = { 0 };

	for (size_t used = 8; used < RING_SIZE; used += 8) {
		struct perf_event_mmap_page control = { .data_head = 200 + used, .data_tail = 200 };
		OP_AUTO(op_freep) struct op_chunk *chunk = NULL;

		require_ok(op_ring_take(&(struct op_ring){ &control, data, RING_SIZE },
					LARGEST_RECORD, &chunk));
		ck_assert_msg(chunk->was_full == (RING_SIZE - used - 1 < LARGEST_RECORD),
			      "wrong with %zu bytes free", RING_SIZE - used);
	}
}
END_TEST

static void write_word(struct perf_event_mmap_page *control, uint8_t *data, uint64_t word)
{
	memcpy(data + control->data_head % RING_SIZE, &word, sizeof(word));
	control->data_head += sizeof(word);
}

START_TEST(stack_copies_are_cut_down_to_what_is_filled)
{
	enum { ROOM = 64 };
	const struct op_layout layout = { PERF_SAMPLE_IP | PERF_SAMPLE_STACK_USER |
					  PERF_SAMPLE_CGROUP };
	struct perf_event_mmap_page control = { .data_head = starts[_i], .data_tail = starts[_i] };
	_Alignas(uint64_t) uint8_t data[RING_SIZE];
	struct op_ring ring = { &control, data, RING_SIZE };

	for (uint64_t filled = 0; filled <= ROOM; filled++) {
		OP_AUTO(op_freep) struct op_chunk *chunk = NULL;
		struct op_sample sample;

		write_word(&control, data, PERF_RECORD_SAMPLE | (uint64_t)(ROOM + 40) << 48);
		write_word(&control, data, 0x1234);
		write_word(&control, data, ROOM);
		for (uint64_t i = 0; i < ROOM / 8; i++)
			write_word(&control, data, i * UINT64_C(0x0101010101010101));
		write_word(&control, data, filled);
		write_word(&control, data, 77);
		write_word(&control, data, PERF_RECORD_THROTTLE | UINT64_C(8) << 48);
		require_ok(op_ring_take_trimmed(&ring, &layout, &chunk));

		const struct perf_event_header *header = (const void *)chunk->data;

		ck_assert_uint_eq(header->size, 40 + (filled ? (filled + 7) / 8 * 8 : 8));
		require(chunk->size == header->size + 8U && control.data_tail == control.data_head);
		require(op_sample_decode(&layout, header, &sample));
		require(sample.ip == 0x1234 && sample.cgroup == 77 &&
			sample.user_stack.size == filled);
		for (uint64_t i = 0; i < filled; i++)
			require(sample.user_stack.data[i] == i / 8);
	}
}
END_TEST

void add_ring_tests(TCase *tests)
{
	add_table_test(tests, bytes_come_out_once_and_in_order_across_the_wrap, starts);
	add_table_test(tests, stack_copies_are_cut_down_to_what_is_filled, starts);
	tcase_add_test(tests, ring_was_full_if_the_kernel_would_have_refused_the_largest_record);
}
