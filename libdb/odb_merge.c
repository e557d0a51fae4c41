#include "libdb/odb_merge.h"

#include <string.h>

#include "libop/base/cleanup.h"

/* A merge under way. The tables give the sum's number for each of the source's, or ODB_NONE. */
struct merge {
	struct odb_samples *sum;
	const struct odb_samples *from;
	const struct odb_selection *selection;
	uint32_t *images;
	uint32_t *contexts;
	uint32_t *frames;
	uint32_t *nodes;
	OP_ARRAY(uint32_t) path;
};

static void merge_free(struct merge *merge)
{
	free(merge->images);
	free(merge->contexts);
	free(merge->frames);
	free(merge->nodes);
	op_array_free(&merge->path);
}

static uint32_t *unmapped_table(size_t count)
{
	uint32_t *table = reallocarray(NULL, count + 1, sizeof(*table));

	return table ? memset(table, 0xff, count * sizeof(*table)) : NULL;
}

static int map_image(struct merge *merge, uint32_t *image)
{
	uint32_t *mapped = &merge->images[*image];

	if (*mapped == ODB_NONE &&
	    odb_samples_image(merge->sum, merge->from->images.items[*image], mapped))
		return -ENOMEM;
	*image = *mapped;
	return 0;
}

static int add_context(struct merge *merge, uint32_t number, uint64_t stamp, uint32_t *ret)
{
	const struct odb_selection *selection = merge->selection;
	struct odb_context context = merge->from->contexts.items[number];
	struct odb_labels labels = odb_labels_of(merge->from, &context);

	if (selection->edit_context)
		selection->edit_context(selection->context, &context, &labels);
	if (stamp)
		context.start_time = stamp;
	if (map_image(merge, &context.application) ||
	    odb_samples_labels(merge->sum, labels, &context.labels))
		return -ENOMEM;
	return odb_samples_context(merge->sum, &context, ret);
}

static int map_context(struct merge *merge, uint32_t *number)
{
	uint32_t *mapped = &merge->contexts[*number];

	if (*mapped == ODB_NONE && add_context(merge, *number, merge->selection->stamp, mapped))
		return -ENOMEM;
	*number = *mapped;
	return 0;
}

static int map_frame(struct merge *merge, uint32_t node, uint32_t caller, uint32_t *ret)
{
	uint32_t number = merge->from->nodes.items[node].frame;
	uint32_t *mapped = &merge->frames[number];

	if (*mapped == ODB_NONE) {
		struct odb_frame frame = merge->from->frames.items[number];

		if (map_image(merge, &frame.image) ||
		    op_set_intern(&merge->sum->frames, &frame, mapped))
			return -ENOMEM;
	}
	return odb_samples_call(merge->sum, (struct odb_node){ caller, *mapped }, ret);
}

/* The stack of one frame that is anywhere in one of the source's images. */
static int map_anywhere(struct merge *merge, uint32_t image, uint32_t *ret)
{
	return map_image(merge, &image)
		       ? -ENOMEM
		       : odb_samples_node(merge->sum, ODB_NONE, odb_anywhere_in(image), ret);
}

static int map_stack(struct merge *merge, uint32_t *number)
{
	uint32_t node = *number;

	for (; node != ODB_NONE && merge->nodes[node] == ODB_NONE;
	     node = merge->from->nodes.items[node].caller)
		if (!op_array_push(&merge->path, node))
			return -ENOMEM;
	*number = node == ODB_NONE ? ODB_NONE : merge->nodes[node];
	while (merge->path.count) {
		node = merge->path.items[--merge->path.count];
		if (map_frame(merge, node, *number, number))
			return -ENOMEM;
		merge->nodes[node] = *number;
	}
	return 0;
}

/* Compacting rather than growing keeps memory in step with distinct keys, not with slices. */
static int make_room(const struct odb_samples *sum, odb_counts *counts, size_t extra)
{
	if (counts->count + extra <= counts->capacity)
		return 0;
	if (odb_counts_compact(sum, counts))
		return -ENOMEM;
	return op_array_reserve(counts, counts->count + extra) ? 0 : -ENOMEM;
}

static bool is_wanted(const struct merge *merge, uint32_t context, uint32_t image)
{
	const struct odb_selection *selection = merge->selection;

	return !selection->wants || selection->wants(selection->context, context, image);
}

enum merging {
	WHOLE_STACKS,
	INNERMOST_FRAMES,
	/* The same, out of what is anywhere in their images. */
	FOUND_LEAVES,
	/* Whole stacks, chosen by where they were called from. */
	ARCS_BY_CALLER,
};

static int merge_counts(struct merge *merge, odb_counts *to, const odb_counts *from,
			enum merging merging)
{
	if (make_room(merge->sum, to, from->count * (merging == FOUND_LEAVES ? 2 : 1)))
		return -ENOMEM;
	OP_FOR_EACH (source, from) {
		struct odb_count count = *source;
		uint32_t decisive = merging == ARCS_BY_CALLER
					    ? merge->from->nodes.items[count.node].caller
					    : count.node;
		uint32_t image = odb_samples_leaf(merge->from, decisive)->image;

		if (!is_wanted(merge, count.context, image))
			continue;
		if (map_context(merge, &count.context) ||
		    (merging == WHOLE_STACKS || merging == ARCS_BY_CALLER
			     ? map_stack(merge, &count.node)
			     : map_frame(merge, count.node, ODB_NONE, &count.node)) ||
		    !op_array_push(to, count))
			return -ENOMEM;
		if (merging != FOUND_LEAVES)
			continue;
		/* Compacting subtracts this. */
		count.samples = 0 - count.samples;
		count.weight = 0 - count.weight;
		if (map_anywhere(merge, image, &count.node) || !op_array_push(to, count))
			return -ENOMEM;
	}
	return 0;
}

static int merge_stacks(struct merge *merge, struct odb_counter *to, const struct odb_counter *from)
{
	const odb_counts *leaves = &from->counts[ODB_LEAVES];
	bool is_flat = merge->selection->without_callers || (leaves->count && !from->event.depth);

	if (merge_counts(merge, &to->counts[ODB_STACKS], &from->counts[ODB_STACKS],
			 is_flat ? INNERMOST_FRAMES : WHOLE_STACKS) ||
	    merge_counts(merge, &to->counts[ODB_ARCS], &from->counts[ODB_ARCS],
			 merge->selection->chooses_arcs_by_caller ? ARCS_BY_CALLER : WHOLE_STACKS))
		return -ENOMEM;
	return is_flat ? merge_counts(merge, &to->counts[ODB_STACKS], leaves, FOUND_LEAVES)
		       : merge_counts(merge, &to->counts[ODB_LEAVES], leaves, INNERMOST_FRAMES);
}

/* They mean nothing without their paths. */
static int merge_calls(struct merge *merge, odb_calls *to, const odb_calls *from)
{
	if (merge->selection->without_callers || !from->count)
		return 0;
	if (to->count + from->count > to->capacity)
		odb_calls_compact(to);
	OP_FOR_EACH (source, from) {
		struct odb_call_row row = *source;

		if (is_wanted(merge, row.context, odb_samples_leaf(merge->from, row.node)->image) &&
		    (map_context(merge, &row.context) || map_stack(merge, &row.node) ||
		     !op_array_push(to, row)))
			return -ENOMEM;
	}
	return 0;
}

/* Totals stay totals, in other moments. A slice's stacks are the totals of its one moment. */
static int merge_totals(struct merge *merge, odb_counts *to, const struct odb_counter *from)
{
	bool is_rollup = odb_is_rollup(merge->from);
	const odb_counts *counts = is_rollup ? &from->totals : &from->counts[ODB_STACKS];

	OP_FOR_EACH (source, counts) {
		struct odb_count count = *source;

		if (!is_wanted(merge, count.context,
			       merge->from->contexts.items[count.context].application))
			continue;
		count.node = merge->selection->moments[is_rollup ? count.node : 0];
		if (map_context(merge, &count.context) || odb_counts_add(to, count))
			return -ENOMEM;
	}
	return 0;
}

/* Totals become stacks that are anywhere in their applications. */
static int spread_totals(struct merge *merge, struct odb_counter *to, const odb_counts *totals)
{
	odb_counts *stacks = &to->counts[ODB_STACKS];
	struct odb_count count = { .context = ODB_NONE };
	uint32_t last_context = ODB_NONE;
	uint64_t last_stamp = 0;

	if (make_room(merge->sum, stacks, totals->count))
		return -ENOMEM;
	OP_FOR_EACH (total, totals) {
		uint32_t application = merge->from->contexts.items[total->context].application;
		uint64_t stamp = merge->selection->moment_stamps[total->node];

		if (stamp == ODB_SKIPPED)
			continue;
		if (!is_wanted(merge, total->context, application))
			continue;
		if ((total->context != last_context || stamp != last_stamp) &&
		    (add_context(merge, total->context, stamp, &count.context) ||
		     map_anywhere(merge, application, &count.node)))
			return -ENOMEM;
		last_context = total->context;
		last_stamp = stamp;
		count.samples = total->samples;
		count.weight = total->weight;
		if (odb_counts_add(stacks, count))
			return -ENOMEM;
	}
	return 0;
}

static struct odb_stats stats_of_moments(const struct odb_counter *counter, const uint64_t *stamps)
{
	struct odb_stats stats = counter->stats;
	uint64_t taken = 0;

	OP_FOR_EACH (total, &counter->totals)
		if (stamps[total->node] != ODB_SKIPPED)
			taken += total->samples;
	stats.of[ODB_RECEIVED] += taken - stats.of[ODB_STORED];
	odb_stats_narrow(&stats, taken);
	return stats;
}

static int merge_counter(struct merge *merge, struct odb_counter *to,
			 const struct odb_counter *from)
{
	const struct odb_selection *selection = merge->selection;

	if (selection->moment_stamps) {
		struct odb_stats stats = stats_of_moments(from, selection->moment_stamps);

		odb_stats_add(&to->stats, &stats);
		return spread_totals(merge, to, &from->totals);
	}
	odb_stats_add(&to->stats, &from->stats);
	if (selection->moments && merge_totals(merge, &to->totals, from))
		return -ENOMEM;
	if (merge_calls(merge, &to->calls, &from->calls))
		return -ENOMEM;
	if (!selection->without_details &&
	    merge_counts(merge, &to->counts[ODB_DETAILS], &from->counts[ODB_DETAILS], WHOLE_STACKS))
		return -ENOMEM;
	return merge_stacks(merge, to, from);
}

int odb_samples_merge(struct odb_samples *sum, const struct odb_samples *from,
		      const struct odb_selection *selection)
{
	OP_AUTO(merge_free)
	struct merge merge = {
		.sum = sum,
		.from = from,
		.selection = selection,
		.images = unmapped_table(from->images.count),
		.contexts = unmapped_table(from->contexts.count),
		.frames = unmapped_table(from->frames.count),
		.nodes = unmapped_table(from->nodes.count),
	};

	if (!merge.images || !merge.contexts || !merge.frames || !merge.nodes)
		return -ENOMEM;
	for (uint32_t i = 0; i < from->counters.count; i++) {
		uint32_t target = selection->counters ? selection->counters[i] : i;

		if (target != ODB_NONE &&
		    merge_counter(&merge, &sum->counters.items[target], &from->counters.items[i]))
			return -ENOMEM;
	}
	return 0;
}

int odb_samples_copy(struct odb_samples *copy, const struct odb_samples *samples)
{
	OP_AUTO(op_freep) uint32_t *moments = calloc(samples->moments.count + 1, sizeof(*moments));
	struct odb_selection selection = { .moments = odb_is_rollup(samples) ? moments : NULL };

	copy->info = samples->info;
	if (!moments)
		return -ENOMEM;
	OP_FOR_EACH (counter, &samples->counters)
		if (!op_array_push(&copy->counters,
				   (struct odb_counter){ .event = counter->event }))
			return -ENOMEM;
	for (uint32_t i = 0; i < samples->moments.count; i++) {
		moments[i] = i;
		if (!op_array_push(&copy->moments, samples->moments.items[i]))
			return -ENOMEM;
	}
	return odb_samples_merge(copy, samples, &selection) ? -ENOMEM : odb_samples_compact(copy);
}
