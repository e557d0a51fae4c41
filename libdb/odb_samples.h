/* The model in memory: what a slice or a live table holds, or a sum of many. Everything refers to
 * everything else by its position in an array. All zeros is an empty one. */
#pragma once

#include "libdb/odb_model.h"
#include "libdb/odb_stats.h"
#include "libop/base/pool.h"
#include "libop/base/set.h"

/** The same key may occur more than once, until odb_samples_compact(). */
typedef OP_ARRAY(struct odb_count) odb_counts;

enum odb_counts_kind {
	ODB_STACKS,
	/* Calls known without the stack around them, as nodes of two frames. They are beside the
	 * samples, not part of their total. */
	ODB_ARCS,
	ODB_COUNTS_KINDS,
};

struct odb_counter {
	struct odb_event event;
	struct odb_stats stats;
	odb_counts counts[ODB_COUNTS_KINDS];
};

struct odb_samples {
	struct odb_info info;
	OP_ARRAY(struct odb_counter) counters;
	OP_SET(struct odb_image) images;
	OP_SET(struct odb_labels) labels;
	OP_SET(struct odb_context) contexts;
	OP_SET(struct odb_frame) frames;
	OP_SET(struct odb_node) nodes;
	struct op_pool names;
	/* By frame: the node that is that frame alone, or ODB_NONE. Saves flat samples a lookup. */
	OP_ARRAY(uint32_t) lone_nodes;
};

void odb_samples_free(struct odb_samples *samples);

/* These find or add a value, and return 0 or -ENOMEM. */
int odb_samples_image(struct odb_samples *samples, struct odb_image image, uint32_t *ret);
/* Yields the value for odb_context.labels. */
int odb_samples_labels(struct odb_samples *samples, struct odb_labels labels, uint32_t *ret);
int odb_samples_context(struct odb_samples *samples, const struct odb_context *context,
			uint32_t *ret);
int odb_samples_node(struct odb_samples *samples, uint32_t caller, struct odb_frame frame,
		     uint32_t *ret);

/** A hint that odb_samples_node() is about to be asked for these frames. */
void odb_samples_expect(const struct odb_samples *samples, const struct odb_frame *frames,
			size_t count);

static inline const struct odb_frame *odb_samples_leaf(const struct odb_samples *samples,
						       uint32_t node)
{
	return &samples->frames.items[samples->nodes.items[node].frame];
}

static inline struct odb_labels odb_labels_of(const struct odb_samples *samples,
					      const struct odb_context *context)
{
	return context->labels ? samples->labels.items[context->labels - 1]
			       : (struct odb_labels){ "", "" };
}

/** Sort every list of counts by context and node, and add up equal keys. */
int odb_samples_compact(struct odb_samples *samples);

/** The same for one list, whose keys are those of @samples. */
int odb_counts_compact(const struct odb_samples *samples, odb_counts *counts);

/** What odb_samples_merge() takes over. */
struct odb_selection {
	/* For each counter of the source, the one to add it to, or ODB_NONE. */
	const uint32_t *counters;
	/* Whether to take a count, by its numbers in the source. NULL takes all. */
	bool (*wants)(void *context, uint32_t sample_context, uint32_t leaf_image);
	void *context;
	/* Cut stacks down to their innermost frame. */
	bool without_callers;
	/* If not 0, takes the place of each context's start time. */
	uint64_t stamp;
};

/** Add the counts and statistics of @from to @sum. After -ENOMEM @sum is only fit to be freed. */
int odb_samples_merge(struct odb_samples *sum, const struct odb_samples *from,
		      const struct odb_selection *selection);
