#include "daemon/opd_ranges.h"

#include "libop/symbols/fields.h"

enum { GROUP_SIZE = 32 };

void opd_ranges_free(struct opd_ranges *ranges)
{
	op_array_free(&ranges->groups);
	op_buffer_free(&ranges->packed);
	*ranges = (struct opd_ranges){ 0 };
}

static void add_uleb(struct op_buffer *packed, uint64_t value)
{
	uint8_t bytes[10];
	size_t size = 0;

	for (; value > 0x7f; value >>= 7)
		bytes[size++] = (uint8_t)(value | 0x80);
	bytes[size++] = (uint8_t)value;
	op_buffer_add(packed, bytes, size);
}

int opd_ranges_add(struct opd_ranges *ranges, struct opd_range range)
{
	if (range.offset < ranges->end || range.offset + range.size <= range.offset)
		return 0;
	if (!(ranges->count++ % GROUP_SIZE)) {
		ranges->end = range.offset;
		if (!op_array_push(&ranges->groups,
				   (struct opd_range_group){ range.offset, ranges->packed.size }))
			return -ENOMEM;
	}
	add_uleb(&ranges->packed, range.offset - ranges->end);
	add_uleb(&ranges->packed, range.size);
	ranges->end = range.offset + range.size;
	return ranges->packed.failed ? -ENOMEM : 0;
}

bool opd_ranges_find(const struct opd_ranges *ranges, uint64_t offset, struct opd_range *ret)
{
	size_t low = 0;

	for (size_t high = ranges->groups.count; low < high;) {
		size_t middle = low + (high - low) / 2;

		if (ranges->groups.items[middle].offset <= offset)
			low = middle + 1;
		else
			high = middle;
	}
	if (!low)
		return false;

	const struct opd_range_group *group = &ranges->groups.items[low - 1];
	struct op_cursor packed = op_cursor_over(ranges->packed.data + group->position,
						 ranges->packed.size - group->position);

	*ret = (struct opd_range){ .offset = group->offset };
	for (int i = 0; i < GROUP_SIZE && packed.left && ret->offset + ret->size <= offset; i++) {
		ret->offset += ret->size + op_field_uleb(&packed);
		ret->size = op_field_uleb(&packed);
	}
	return offset - ret->offset < ret->size;
}
