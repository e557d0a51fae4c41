#include "libdb/odb_samples.h"

#include <string.h>
#include <sys/param.h>

#include "libop/base/cleanup.h"
#include "libop/base/memory.h"

void odb_samples_free(struct odb_samples *samples)
{
	OP_FOR_EACH (counter, &samples->counters)
		for (size_t kind = 0; kind < ODB_COUNTS_KINDS; kind++)
			op_array_free(&counter->counts[kind]);
	op_array_free(&samples->counters);
	op_set_free(&samples->images);
	op_set_free(&samples->labels);
	op_set_free(&samples->contexts);
	op_set_free(&samples->frames);
	op_set_free(&samples->nodes);
	op_pool_free(&samples->names);
	op_array_free(&samples->lone_nodes);
	*samples = (struct odb_samples){ 0 };
}

int odb_samples_image(struct odb_samples *samples, struct odb_image image, uint32_t *ret)
{
	image.name = op_pool_intern(&samples->names, image.name);
	return image.name ? op_set_intern(&samples->images, &image, ret) : -ENOMEM;
}

int odb_samples_labels(struct odb_samples *samples, struct odb_labels labels, uint32_t *ret)
{
	*ret = 0;
	if (!labels.cgroup[0] && !labels.cmdline[0])
		return 0;
	labels.cgroup = op_pool_intern(&samples->names, labels.cgroup);
	labels.cmdline = op_pool_intern(&samples->names, labels.cmdline);
	if (!labels.cgroup || !labels.cmdline || op_set_intern(&samples->labels, &labels, ret))
		return -ENOMEM;
	++*ret;
	return 0;
}

int odb_samples_context(struct odb_samples *samples, const struct odb_context *context,
			uint32_t *ret)
{
	return op_set_intern(&samples->contexts, context, ret);
}

int odb_samples_node(struct odb_samples *samples, uint32_t caller, struct odb_frame frame,
		     uint32_t *ret)
{
	struct odb_node node = { .caller = caller };

	if (op_set_intern(&samples->frames, &frame, &node.frame))
		return -ENOMEM;
	if (caller != ODB_NONE)
		return op_set_intern(&samples->nodes, &node, ret);
	while (samples->lone_nodes.count <= node.frame)
		if (!op_array_push(&samples->lone_nodes, ODB_NONE))
			return -ENOMEM;

	uint32_t *lone = &samples->lone_nodes.items[node.frame];

	if (*lone == ODB_NONE) {
		if (!op_array_push(&samples->nodes, node))
			return -ENOMEM;
		*lone = (uint32_t)samples->nodes.count - 1;
	}
	*ret = *lone;
	return 0;
}

void odb_samples_expect(const struct odb_samples *samples, const struct odb_frame *frames,
			size_t count)
{
	const struct op_set_index *index = &samples->frames.index;

	for (size_t i = 0; index->slots && i < count; i++)
		__builtin_prefetch(op_set_home(index, &frames[i], sizeof(*frames)));
	for (size_t i = 0; index->slots && i < count; i++) {
		uint32_t number = op_set_home(index, &frames[i], sizeof(*frames))->number_plus_one;

		number -= number > 0;
		__builtin_prefetch(&samples->frames.items[number]);
		if (number < samples->lone_nodes.count)
			__builtin_prefetch(&samples->lone_nodes.items[number]);
	}
}

/* One stable counting pass; both parts of the key are small, dense numbers. */
static int sort_pass(const odb_counts *from, struct odb_count *to, size_t keys, bool by_context)
{
	OP_AUTO(op_freep) uint32_t *starts = calloc(keys + 1, sizeof(*starts));

	if (!starts || from->count > UINT32_MAX)
		return -ENOMEM;
	OP_FOR_EACH (count, from)
		starts[(by_context ? count->context : count->node) + 1]++;
	for (size_t key = 1; key < keys; key++)
		starts[key] += starts[key - 1];
	OP_FOR_EACH (count, from)
		to[starts[by_context ? count->context : count->node]++] = *count;
	return 0;
}

int odb_counts_compact(const struct odb_samples *samples, odb_counts *counts)
{
	if (counts->count < 2)
		return 0;

	OP_AUTO(op_freep)
	struct odb_count *scratch = op_scratch_alloc(counts->count, sizeof(*scratch));
	odb_counts by_node = { .items = scratch, .count = counts->count };

	if (!scratch || sort_pass(counts, scratch, samples->nodes.count, false) ||
	    sort_pass(&by_node, counts->items, samples->contexts.count, true))
		return -ENOMEM;

	struct odb_count *last = counts->items;

	for (const struct odb_count *next = last + 1; next < counts->items + counts->count;
	     next++) {
		if (next->context == last->context && next->node == last->node) {
			last->samples += next->samples;
			last->weight += next->weight;
		} else {
			*++last = *next;
		}
	}
	counts->count = (size_t)(last - counts->items) + 1;
	return 0;
}

int odb_samples_compact(struct odb_samples *samples)
{
	OP_FOR_EACH (counter, &samples->counters)
		for (size_t kind = 0; kind < ODB_COUNTS_KINDS; kind++)
			if (odb_counts_compact(samples, &counter->counts[kind]))
				return -ENOMEM;
	return 0;
}

/* A merge under way. The tables give the sum's number for each of the source's, or ODB_NONE. */
struct merge {
	struct odb_samples *sum;
	const struct odb_samples *from;
	uint64_t stamp;
	uint32_t *images;
	uint32_t *contexts;
	uint32_t *nodes;
	OP_ARRAY(uint32_t) path;
};

static void merge_free(struct merge *merge)
{
	free(merge->images);
	free(merge->contexts);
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

static int map_context(struct merge *merge, uint32_t *number)
{
	uint32_t *mapped = &merge->contexts[*number];

	if (*mapped == ODB_NONE) {
		struct odb_context context = merge->from->contexts.items[*number];

		if (merge->stamp)
			context.start_time = merge->stamp;
		if (map_image(merge, &context.application) ||
		    odb_samples_labels(merge->sum, odb_labels_of(merge->from, &context),
				       &context.labels) ||
		    odb_samples_context(merge->sum, &context, mapped))
			return -ENOMEM;
	}
	*number = *mapped;
	return 0;
}

static int map_frame(struct merge *merge, uint32_t node, uint32_t caller, uint32_t *ret)
{
	struct odb_frame frame = *odb_samples_leaf(merge->from, node);

	return map_image(merge, &frame.image) ? -ENOMEM
					      : odb_samples_node(merge->sum, caller, frame, ret);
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

static int merge_counts(struct merge *merge, odb_counts *to, const odb_counts *from,
			const struct odb_selection *selection, bool without_callers)
{
	if (make_room(merge->sum, to, from->count))
		return -ENOMEM;
	OP_FOR_EACH (source, from) {
		struct odb_count count = *source;

		if (selection->wants &&
		    !selection->wants(selection->context, count.context,
				      odb_samples_leaf(merge->from, count.node)->image))
			continue;
		if (map_context(merge, &count.context) ||
		    (without_callers ? map_frame(merge, count.node, ODB_NONE, &count.node)
				     : map_stack(merge, &count.node)) ||
		    !op_array_push(to, count))
			return -ENOMEM;
	}
	return 0;
}

int odb_samples_merge(struct odb_samples *sum, const struct odb_samples *from,
		      const struct odb_selection *selection)
{
	OP_AUTO(merge_free)
	struct merge merge = {
		.sum = sum,
		.from = from,
		.stamp = selection->stamp,
		.images = unmapped_table(from->images.count),
		.contexts = unmapped_table(from->contexts.count),
		.nodes = unmapped_table(from->nodes.count),
	};

	if (!merge.images || !merge.contexts || !merge.nodes)
		return -ENOMEM;
	for (size_t i = 0; i < from->counters.count; i++) {
		if (selection->counters[i] == ODB_NONE)
			continue;

		const struct odb_counter *source = &from->counters.items[i];
		struct odb_counter *target = &sum->counters.items[selection->counters[i]];

		odb_stats_add(&target->stats, &source->stats);
		for (size_t kind = 0; kind < ODB_COUNTS_KINDS; kind++)
			if (merge_counts(&merge, &target->counts[kind], &source->counts[kind],
					 selection,
					 kind == ODB_STACKS && selection->without_callers))
				return -ENOMEM;
	}
	return 0;
}
