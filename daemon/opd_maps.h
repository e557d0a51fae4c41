/* An address space: mappings that do not overlap, in order. Each holds its image. Equal address
 * spaces, as after a fork, can share one array until they change. All zeros is an empty one. */
#pragma once

#include <stdint.h>

#include "libop/base/array.h"
#include "libop/base/map.h"

/** The kernel does not report unmapping, so at this many some are shed. */
enum { OPD_MOST_MAPPINGS = 1 << 17 };

struct opd_mapping {
	uint64_t start;
	uint64_t end;
	/* Of the start, in the image. */
	uint64_t offset;
	struct opd_image *image;
};

typedef struct {
	struct opd_mapping *items;
	size_t count;
	size_t capacity;
	/* How many have this array; NULL if it was never shared. */
	size_t *sharers;
} opd_maps;

void opd_maps_clear(opd_maps *maps);

/** Drop the anonymous regions, which come and go in numbers; if they are not the most, drop all. */
void opd_maps_shed(opd_maps *maps);

/** Add @mapping, which wins where it overlaps others. Without an image it only removes them.
 *  If memory is short, everything is forgotten: an address is then unknown, never misplaced. */
void opd_maps_insert(opd_maps *maps, struct opd_mapping mapping);

/** Fill the empty @maps from @parent; they stay empty if memory is short. */
void opd_maps_inherit(opd_maps *maps, opd_maps *parent);

/** Call before changing the items in place. If memory is short, there are none afterwards. */
void opd_maps_unshare(opd_maps *maps);

/** Have @maps share the array of an equal one in @seen, or else enter it there. */
void opd_maps_merge(opd_maps *maps, struct op_map *seen);

/** Its share of the memory of its array and images. */
size_t opd_maps_bytes(const opd_maps *maps);

/** About what one mapping of an image of its own adds to that. */
enum { OPD_IMAGE_BYTES = 384 };

/** The position of the first mapping that ends after @address. */
static inline size_t opd_maps_search(const opd_maps *maps, uint64_t address)
{
	size_t low = 0;

	/* Written so that it compiles without a branch on the data. */
	for (size_t count = maps->count; count; count /= 2)
		low += (size_t)(maps->items[low + count / 2].end <= address) * ((count + 1) / 2);
	return low;
}

/** Valid until @maps changes; NULL if nothing is mapped at @address. */
static inline const struct opd_mapping *opd_maps_find(const opd_maps *maps, uint64_t address)
{
	size_t at = opd_maps_search(maps, address);

	return at < maps->count && maps->items[at].start <= address ? &maps->items[at] : NULL;
}
