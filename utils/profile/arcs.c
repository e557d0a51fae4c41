#include "libop/base/cleanup.h"
#include "utils/profile/profile.h"

static int by_frames(const void *left, const void *right)
{
	const struct profile_arc *a = left;
	const struct profile_arc *b = right;

	return a->caller != b->caller ? OP_COMPARE(a->caller, b->caller)
				      : OP_COMPARE(a->callee, b->callee);
}

static void add_up(struct profile_arc *by_node, const odb_counts *counts)
{
	OP_FOR_EACH (count, counts) {
		by_node[count->node].samples += count->samples;
		by_node[count->node].weight += count->weight;
	}
}

int profile_find_arcs(const struct profile *profile, uint32_t counter, profile_arcs *arcs)
{
	const struct odb_samples *sum = &profile->sum;
	const struct odb_node *nodes = sum->nodes.items;

	if (!nodes)
		return 0;

	/* What went through the call into each node. */
	OP_AUTO(op_freep)
	struct profile_arc *by_node = calloc(sum->nodes.count, sizeof(*by_node));
	size_t count = 0;

	if (!by_node)
		return -ENOMEM;
	add_up(by_node, &sum->counters.items[counter].counts[ODB_STACKS]);
	for (size_t node = sum->nodes.count; node--;) {
		if (nodes[node].caller != ODB_NONE) {
			by_node[nodes[node].caller].samples += by_node[node].samples;
			by_node[nodes[node].caller].weight += by_node[node].weight;
		}
	}
	add_up(by_node, &sum->counters.items[counter].counts[ODB_ARCS]);

	for (size_t node = 0; node < sum->nodes.count; node++) {
		uint32_t caller = nodes[node].caller;

		if (caller == ODB_NONE || !by_node[node].samples ||
		    sum->images.items[odb_samples_leaf(sum, caller)->image].kind == ODB_IMAGE_CUT)
			continue;
		by_node[node].caller = nodes[caller].frame;
		by_node[node].callee = nodes[node].frame;
		by_node[count++] = by_node[node];
	}
	qsort(by_node, count, sizeof(*by_node), by_frames);
	for (size_t i = 0; i < count; i++) {
		if (i + 1 < count && !by_frames(&by_node[i], &by_node[i + 1])) {
			by_node[i + 1].samples += by_node[i].samples;
			by_node[i + 1].weight += by_node[i].weight;
		} else if (!op_array_push(arcs, by_node[i])) {
			return -ENOMEM;
		}
	}
	return 0;
}
