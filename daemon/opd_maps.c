#include "daemon/opd_maps.h"

#include <string.h>
#include <xxhash.h>

#include "daemon/opd_image.h"

void opd_maps_clear(opd_maps *maps)
{
	if (!maps->sharers || !--*maps->sharers) {
		OP_FOR_EACH (mapping, maps)
			opd_image_release(mapping->image);
		free(maps->items);
		free(maps->sharers);
	}
	*maps = (opd_maps){ 0 };
}

void opd_maps_unshare(opd_maps *maps)
{
	opd_maps own = { 0 };

	if (!maps->sharers || *maps->sharers == 1)
		return;
	/* With room for the change that is coming. */
	if (op_array_grow(&own.items, &own.capacity, maps->count + 4, sizeof(*own.items))) {
		OP_FOR_EACH (mapping, maps) {
			own.items[own.count++] = *mapping;
			opd_image_hold(mapping->image);
		}
	}
	opd_maps_clear(maps);
	*maps = own;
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
	opd_maps_unshare(maps);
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

void opd_maps_inherit(opd_maps *maps, opd_maps *parent)
{
	if (!parent->sharers && (parent->sharers = malloc(sizeof(*parent->sharers))))
		*parent->sharers = 1;
	if (!parent->sharers)
		return;
	++*parent->sharers;
	*maps = *parent;
}

void opd_maps_merge(opd_maps *maps, struct op_map *seen)
{
	size_t size = maps->count * sizeof(*maps->items);

	if (!size)
		return;

	uint64_t hash = XXH3_64bits(maps->items, size);
	opd_maps *twin = op_map_get(seen, hash);

	if (!twin) {
		op_map_put(seen, hash, maps);
	} else if (twin->items != maps->items && twin->count == maps->count &&
		   !memcmp(twin->items, maps->items, size)) {
		opd_maps_clear(maps);
		opd_maps_inherit(maps, twin);
	}
}

size_t opd_maps_bytes(const opd_maps *maps)
{
	size_t bytes = maps->capacity * sizeof(*maps->items);

	OP_FOR_EACH (mapping, maps)
		bytes += OPD_IMAGE_BYTES / mapping->image->users;
	return maps->sharers ? bytes / *maps->sharers : bytes;
}
