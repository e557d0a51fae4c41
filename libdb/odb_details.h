/* Details: what samples say beside their place. A detail is a stack whose innermost frame is code,
 * and whose other frames are traits, each with its value as the offset. See docs/format.md. */
#pragma once

#include "libdb/odb_samples.h"

/** The value of a branch. With neither of the first two, the CPU did not say. */
enum odb_branch_flags {
	ODB_BRANCH_MISPREDICTED = 1,
	ODB_BRANCH_PREDICTED = 2,
	ODB_BRANCH_IN_TRANSACTION = 4,
	ODB_BRANCH_ABORTED = 8,
};

/** Details of different families count the same samples over again, so they do not add up. */
enum odb_family {
	ODB_NO_FAMILY,
	/* At most one for each sample. */
	ODB_ACCESSES,
	ODB_BRANCHES,
	ODB_FIELDS,
	ODB_DERIVED_EVENTS,
};

static inline const struct odb_image *odb_node_image(const struct odb_samples *samples,
						     uint32_t node)
{
	return &samples->images.items[odb_samples_leaf(samples, node)->image];
}

enum odb_family odb_family_of_trait(uint32_t kind);

enum odb_family odb_detail_family(const struct odb_samples *samples, uint32_t detail);

/** The node of the detail's trait of this enum odb_image_kind, or ODB_NONE. */
uint32_t odb_detail_trait(const struct odb_samples *samples, uint32_t detail, uint32_t kind);

/** The node of the place in code that goes with the node @trait, or ODB_NONE. */
uint32_t odb_trait_place(const struct odb_samples *samples, uint32_t trait);
