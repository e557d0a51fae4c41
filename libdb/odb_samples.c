#include "libdb/odb_samples.h"

#include <string.h>
#include <sys/param.h>

#include "libop/base/cleanup.h"
#include "libop/base/memory.h"

void odb_samples_free(struct odb_samples *samples)
{
	OP_FOR_EACH (counter, &samples->counters) {
		for (size_t kind = 0; kind < ODB_COUNTS_KINDS; kind++)
			op_array_free(&counter->counts[kind]);
		op_array_free(&counter->totals);
		op_array_free(&counter->calls);
	}
	op_array_free(&samples->moments);
	op_array_free(&samples->counters);
	op_set_free(&samples->images);
	op_set_free(&samples->labels);
	op_set_free(&samples->contexts);
	op_set_free(&samples->frames);
	op_array_free(&samples->nodes);
	op_pool_free(&samples->names);
	op_array_free(&samples->lone_nodes);
	op_set_free(&samples->forks);
	op_array_free(&samples->fork_numbers);
	*samples = (struct odb_samples){ 0 };
}

struct odb_info odb_moment_info(const struct odb_samples *samples, size_t moment)
{
	struct odb_info info = samples->info;
	uint64_t since = moment ? samples->moments.items[moment - 1] : 0;
	uint64_t until = samples->moments.items[moment];

	info.end = info.start + until;
	info.start += since;
	info.wall_end = info.wall_start + until;
	info.wall_start += since;
	return info;
}

int odb_samples_image(struct odb_samples *samples, struct odb_image image, uint32_t *ret)
{
	image.name = op_pool_intern(&samples->names, image.name);
	return image.name ? op_set_intern(&samples->images, &image, ret) : -ENOMEM;
}

int odb_samples_labels(struct odb_samples *samples, struct odb_labels labels, uint32_t *ret)
{
	*ret = 0;
	if (labels.host && !labels.host[0])
		labels.host = NULL;
	if (!labels.cgroup[0] && !labels.cmdline[0] && !labels.host)
		return 0;
	if (labels.host && !(labels.host = op_pool_intern(&samples->names, labels.host)))
		return -ENOMEM;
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

	return op_set_intern(&samples->frames, &frame, &node.frame)
		       ? -ENOMEM
		       : odb_samples_call(samples, node, ret);
}

/* Put the number of @node in *number, unless it is new: then it has the one that is there. */
static int find_fork(struct odb_samples *samples, struct odb_node node, uint32_t *number)
{
	uint32_t fork;

	if (!op_array_reserve(&samples->fork_numbers, 1) ||
	    op_set_intern(&samples->forks, &node, &fork))
		return -ENOMEM;
	if (fork == samples->fork_numbers.count)
		samples->fork_numbers.items[samples->fork_numbers.count++] = *number;
	*number = samples->fork_numbers.items[fork];
	return 0;
}

/* Nodes that were read from a file are indexed when they are first looked for. */
static int index_nodes(struct odb_samples *samples)
{
	for (; samples->nodes_indexed < samples->nodes.count; samples->nodes_indexed++) {
		uint32_t number = (uint32_t)samples->nodes_indexed;
		struct odb_node node = samples->nodes.items[number];

		if (node.caller != ODB_NONE && node.caller + 1 != number &&
		    find_fork(samples, node, &number))
			return -ENOMEM;
	}
	return 0;
}

static int find_called(struct odb_samples *samples, struct odb_node node, uint32_t *ret)
{
	if (samples->nodes.count >= INT32_MAX || index_nodes(samples) ||
	    !op_array_reserve(&samples->nodes, 1))
		return -ENOMEM;
	*ret = node.caller + 1;
	if (*ret != samples->nodes.count &&
	    memcmp(&samples->nodes.items[*ret], &node, sizeof(node)) != 0) {
		*ret = (uint32_t)samples->nodes.count;
		if (find_fork(samples, node, ret))
			return -ENOMEM;
	}
	if (*ret == samples->nodes.count) {
		samples->nodes.items[samples->nodes.count++] = node;
		samples->nodes_indexed++;
	}
	return 0;
}

int odb_samples_call(struct odb_samples *samples, struct odb_node node, uint32_t *ret)
{
	if (node.caller != ODB_NONE)
		return find_called(samples, node, ret);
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

struct odb_count odb_counts_sum(const odb_counts *counts)
{
	struct odb_count sum = { 0 };

	OP_FOR_EACH (count, counts) {
		sum.samples += count->samples;
		sum.weight += count->weight;
	}
	return sum;
}

int odb_counts_add(odb_counts *counts, struct odb_count count)
{
	struct odb_count *last = counts->count ? &counts->items[counts->count - 1] : NULL;

	if (!counts->count || last->context != count.context || last->node != count.node)
		return op_array_push(counts, count) ? 0 : -ENOMEM;
	last->samples += count.samples;
	last->weight += count.weight;
	return 0;
}

static bool is_nothing(const struct odb_count *count)
{
	return !count->samples && !count->weight;
}

int odb_counts_compact(const struct odb_samples *samples, odb_counts *counts)
{
	if (counts->count < 2)
		return 0;

	OP_AUTO(op_freep)
	struct odb_count *scratch = op_scratch_alloc(counts->count, sizeof(*scratch));
	odb_counts by_node = { .items = scratch, .count = counts->count };

	if (!scratch ||
	    sort_pass(counts, scratch, MAX(samples->nodes.count, samples->moments.count), false) ||
	    sort_pass(&by_node, counts->items, samples->contexts.count, true))
		return -ENOMEM;

	struct odb_count *last = counts->items;

	for (const struct odb_count *next = last + 1; next < counts->items + counts->count;
	     next++) {
		if (next->context == last->context && next->node == last->node) {
			last->samples += next->samples;
			last->weight += next->weight;
		} else {
			last += !is_nothing(last);
			*last = *next;
		}
	}
	counts->count = (size_t)(last - counts->items) + !is_nothing(last);
	return 0;
}

int odb_samples_compact(struct odb_samples *samples)
{
	OP_FOR_EACH (counter, &samples->counters) {
		for (size_t kind = 0; kind < ODB_COUNTS_KINDS; kind++)
			if (odb_counts_compact(samples, &counter->counts[kind]))
				return -ENOMEM;
		odb_calls_compact(&counter->calls);
		if (odb_counts_compact(samples, &counter->totals))
			return -ENOMEM;
	}
	return 0;
}
