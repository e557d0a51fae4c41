/* The model in memory: what a slice or a live table holds, or a sum of many. Everything refers to
 * everything else by its position in an array. All zeros is an empty one. */
#pragma once

#include "libdb/odb_calls.h"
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
	/* Where some of the samples were whose stacks end anywhere in an image, as nodes of one
	 * frame. For each context and image they come to no more than those stacks. */
	ODB_LEAVES,
	/* As in odb_details.h. They too are beside the samples. */
	ODB_DETAILS,
	ODB_COUNTS_KINDS,
};

struct odb_counter {
	struct odb_event event;
	struct odb_stats stats;
	odb_counts counts[ODB_COUNTS_KINDS];
	/* In a roll-up: the same samples again, with a moment in place of each node. */
	odb_counts totals;
	odb_calls calls;
};

struct odb_samples {
	struct odb_info info;
	OP_ARRAY(struct odb_counter) counters;
	OP_SET(struct odb_image) images;
	OP_SET(struct odb_labels) labels;
	OP_SET(struct odb_context) contexts;
	OP_SET(struct odb_frame) frames;
	OP_ARRAY(struct odb_node) nodes;
	/* Only a roll-up has these: the end of each of its moments, counted from its start. */
	OP_ARRAY(uint64_t) moments;
	struct op_pool names;
	/* By frame: the node that is that frame alone, or ODB_NONE. Saves flat samples a lookup. */
	OP_ARRAY(uint32_t) lone_nodes;
	/* Most other nodes come straight after their caller. These are the rest, and their numbers,
	 * among so many of the first nodes. */
	OP_SET(struct odb_node) forks;
	OP_ARRAY(uint32_t) fork_numbers;
	size_t nodes_indexed;
};

void odb_samples_free(struct odb_samples *samples);

static inline bool odb_is_rollup(const struct odb_samples *samples)
{
	return samples->moments.count > 0;
}

/** The roll-up's info with the times of one moment. */
struct odb_info odb_moment_info(const struct odb_samples *samples, size_t moment);

/* These find or add a value, and return 0 or -ENOMEM. */
int odb_samples_image(struct odb_samples *samples, struct odb_image image, uint32_t *ret);
/* Yields the value for odb_context.labels. */
int odb_samples_labels(struct odb_samples *samples, struct odb_labels labels, uint32_t *ret);
int odb_samples_context(struct odb_samples *samples, const struct odb_context *context,
			uint32_t *ret);
int odb_samples_node(struct odb_samples *samples, uint32_t caller, struct odb_frame frame,
		     uint32_t *ret);

/* The same for a frame that has its number. */
int odb_samples_call(struct odb_samples *samples, struct odb_node node, uint32_t *ret);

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
			       : (struct odb_labels){ "", "", NULL };
}

/** Append a count, or add it to the last if that has its key. Returns 0 or -ENOMEM. */
int odb_counts_add(odb_counts *counts, struct odb_count count);

/** All their samples and weight. */
struct odb_count odb_counts_sum(const odb_counts *counts);

/** Sort every list of counts by context and node, and add up equal keys. */
int odb_samples_compact(struct odb_samples *samples);

/** The same for one list, whose keys are those of @samples. */
int odb_counts_compact(const struct odb_samples *samples, odb_counts *counts);
