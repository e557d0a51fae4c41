#include "libdb/odb_details.h"

enum odb_family odb_family_of_trait(uint32_t kind)
{
	switch (kind) {
	case ODB_TRAIT_ADDRESS:
	case ODB_TRAIT_LATENCY:
	case ODB_TRAIT_SOURCE:
	case ODB_TRAIT_TRANSACTION:
		return ODB_ACCESSES;
	case ODB_TRAIT_BRANCH:
		return ODB_BRANCHES;
	case ODB_TRAIT_FIELD:
		return ODB_FIELDS;
	case ODB_TRAIT_DERIVED:
		return ODB_DERIVED_EVENTS;
	default:
		return ODB_NO_FAMILY;
	}
}

enum odb_family odb_detail_family(const struct odb_samples *samples, uint32_t detail)
{
	uint32_t first = samples->nodes.items[detail].caller;

	return first == ODB_NONE ? ODB_NO_FAMILY
				 : odb_family_of_trait(odb_node_image(samples, first)->kind);
}

uint32_t odb_detail_trait(const struct odb_samples *samples, uint32_t detail, uint32_t kind)
{
	uint32_t node = samples->nodes.items[detail].caller;

	for (int depth = 1; node != ODB_NONE && depth < ODB_LONGEST_DETAIL; depth++) {
		if (odb_node_image(samples, node)->kind == kind)
			return node;
		node = samples->nodes.items[node].caller;
	}
	return ODB_NONE;
}

uint32_t odb_trait_place(const struct odb_samples *samples, uint32_t trait)
{
	uint32_t next = samples->nodes.items[trait].caller;

	return next == ODB_NONE || odb_image_is_trait(odb_node_image(samples, next)) ? ODB_NONE
										     : next;
}
