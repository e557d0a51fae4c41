#include "daemon/opd_maps.h"

#include <string.h>

#include "daemon/opd_image.h"

void opd_maps_clear(opd_maps *maps)
{
	OP_FOR_EACH (mapping, maps)
		opd_image_release(mapping->image);
	op_array_free(maps);
}

void opd_maps_shed(opd_maps *maps)
{
	opd_maps kept = { 0 };

	OP_FOR_EACH (mapping, maps)
		if (mapping->image->stored.kind != ODB_IMAGE_ANON && op_array_push(&kept, *mapping))
			opd_image_hold(mapping->image);
	if (kept.count > maps->count / 2)
		opd_maps_clear(&kept);
	opd_maps_clear(maps);
	*maps = kept;
}

void opd_maps_insert(opd_maps *maps, struct opd_mapping mapping)
{
	if (mapping.start >= mapping.end)
		return;
	if (maps->count >= OPD_MOST_MAPPINGS)
		opd_maps_shed(maps);
	if (!op_array_reserve(maps, 2)) {
		opd_maps_clear(maps);
		return;
	}

	/* The mappings from first up to last overlap the new one, and give way to these pieces. */
	size_t first = opd_maps_search(maps, mapping.start);
	size_t last = first;
	struct opd_mapping pieces[3];
	size_t count = 0;

	while (last < maps->count && maps->items[last].start < mapping.end)
		last++;
	if (first < last && maps->items[first].start < mapping.start) {
		pieces[count] = maps->items[first];
		pieces[count++].end = mapping.start;
	}
	if (mapping.image)
		pieces[count++] = mapping;
	if (first < last && maps->items[last - 1].end > mapping.end) {
		pieces[count] = maps->items[last - 1];
		pieces[count].offset += mapping.end - pieces[count].start;
		pieces[count++].start = mapping.end;
	}

	for (size_t i = 0; i < count; i++)
		opd_image_hold(pieces[i].image);
	for (size_t i = first; i < last; i++)
		opd_image_release(maps->items[i].image);
	memmove(maps->items + first + count, maps->items + last,
		(maps->count - last) * sizeof(mapping));
	memcpy(maps->items + first, pieces, count * sizeof(mapping));
	maps->count += count - (last - first);
}

void opd_maps_inherit(opd_maps *maps, const opd_maps *parent)
{
	if (!op_array_reserve(maps, parent->count))
		return;
	OP_FOR_EACH (mapping, parent) {
		maps->items[maps->count++] = *mapping;
		opd_image_hold(mapping->image);
	}
}
