#include "libop/symbols/spans.h"

#include <errno.h>

#include "libop/base/cleanup.h"

enum { DIGIT_BITS = 8, DIGITS = 1 << DIGIT_BITS, DEEPEST_NESTING = 256 };

void op_spans_free(struct op_spans *spans)
{
	op_array_free(&spans->list);
	free(OP_TAKE(spans->outer));
}

int op_spans_add(struct op_spans *spans, uint64_t start, uint64_t size, size_t value)
{
	struct op_span span = { start, (uint32_t)size, (uint32_t)value };

	if (size > UINT32_MAX || value > UINT32_MAX)
		return 0;
	return op_array_push(&spans->list, span) ? 0 : -ENOMEM;
}

/* A radix sort: it is stable, and qsort() would take most of the time of opening a file. */
static int sort(struct op_spans *spans)
{
	size_t count = spans->list.count;
	uint64_t varying = 0;
	bool is_sorted = true;

	for (size_t i = 1; i < count; i++) {
		varying |= spans->list.items[i].start ^ spans->list.items[0].start;
		is_sorted &= spans->list.items[i - 1].start <= spans->list.items[i].start;
	}
	if (is_sorted)
		return 0;

	struct op_span *to = calloc(count, sizeof(*to));

	if (!to)
		return -ENOMEM;
	for (unsigned shift = 0; shift < 64; shift += DIGIT_BITS) {
		struct op_span *from = spans->list.items;
		size_t next[DIGITS + 1] = { 0 };

		if (!((varying >> shift) % DIGITS))
			continue;
		for (size_t i = 0; i < count; i++)
			next[(from[i].start >> shift) % DIGITS + 1]++;
		for (size_t digit = 1; digit < DIGITS; digit++)
			next[digit] += next[digit - 1];
		for (size_t i = 0; i < count; i++)
			to[next[(from[i].start >> shift) % DIGITS]++] = from[i];
		spans->list.items = to;
		spans->list.capacity = count;
		to = from;
	}
	free(to);
	return 0;
}

/* The span at @at, or else the nearest one around it, that covers @address. */
static const struct op_span *covering(const struct op_spans *spans, size_t at, uint64_t address)
{
	for (int depth = 0; depth < DEEPEST_NESTING; depth++, at -= spans->outer[at]) {
		const struct op_span *span = &spans->list.items[at];

		if (address - span->start < span->size)
			return span;
		if (!spans->outer[at])
			break;
	}
	return NULL;
}

int op_spans_finish(struct op_spans *spans, op_prefer_fn *prefer, const void *context)
{
	size_t kept = 0;

	if (!spans->list.count)
		return 0;
	if (sort(spans) || !(spans->outer = calloc(spans->list.count, sizeof(*spans->outer)))) {
		op_spans_free(spans);
		return -ENOMEM;
	}

	struct op_span *items = spans->list.items;

	OP_FOR_EACH (span, &spans->list) {
		struct op_span *last = kept ? &items[kept - 1] : NULL;

		if (!last || last->start != span->start) {
			const struct op_span *outer =
				last ? covering(spans, kept - 1, span->start) : NULL;

			spans->outer[kept] = outer ? (uint32_t)(&items[kept] - outer) : 0;
			items[kept++] = *span;
		} else if (span->size > last->size || (span->size == last->size && prefer &&
						       prefer(context, span->value, last->value))) {
			*last = *span;
		}
	}
	spans->list.count = kept;
	return 0;
}

static size_t count_up_to(const struct op_spans *spans, uint64_t address)
{
	size_t low = 0;
	size_t high = spans->list.count;

	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (spans->list.items[middle].start <= address)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

const struct op_span *op_spans_find(const struct op_spans *spans, uint64_t address)
{
	size_t count = count_up_to(spans, address);

	return count ? covering(spans, count - 1, address) : NULL;
}

const struct op_span *op_spans_before(const struct op_spans *spans, uint64_t address)
{
	size_t count = count_up_to(spans, address);

	return count ? &spans->list.items[count - 1] : NULL;
}

uint64_t op_spans_next(const struct op_spans *spans, uint64_t address)
{
	size_t count = count_up_to(spans, address);

	return count < spans->list.count ? spans->list.items[count].start : UINT64_MAX;
}
