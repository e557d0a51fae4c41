#include "utils/profile/arcs.h"

#include "libop/base/cleanup.h"
#include "libop/base/memory.h"
#include "utils/profile/folds.h"

struct finder {
	const struct odb_samples *sum;
	arc_fn *take;
	void *context;
	/* By node, for the stacks of one context. Only a node that is met has an amount. */
	struct amount *through;
	bool *is_met;
	OP_ARRAY(uint32_t) met;
	struct folds folds;
};

static void finder_free(struct finder *finder)
{
	free(finder->through);
	free(finder->is_met);
	op_array_free(&finder->met);
	folds_free(&finder->folds);
}

static int take_call(const struct finder *finder, struct odb_count callee)
{
	const struct odb_samples *sum = finder->sum;
	struct arc arc = { .caller = sum->nodes.items[callee.node].caller, .callee = callee };

	if (arc.caller == ODB_NONE)
		return 0;
	/* Only an outermost frame can be the mark of a cut. */
	if (sum->nodes.items[arc.caller].caller == ODB_NONE &&
	    sum->images.items[odb_samples_leaf(sum, arc.caller)->image].kind == ODB_IMAGE_CUT)
		return 0;
	return finder->take(finder->context, &arc);
}

/* A node is met after its caller. */
static int meet(struct finder *finder, const struct odb_count *stack)
{
	size_t first = finder->met.count;

	for (uint32_t node = stack->node; node != ODB_NONE && !finder->is_met[node];
	     node = finder->sum->nodes.items[node].caller) {
		finder->is_met[node] = true;
		finder->through[node] = (struct amount){ 0 };
		if (!op_array_push(&finder->met, node))
			return -ENOMEM;
	}
	amount_add(&finder->through[stack->node], amount_of(stack));
	for (size_t end = finder->met.count; first + 1 < end; first++, end--) {
		uint32_t inner = finder->met.items[first];

		finder->met.items[first] = finder->met.items[end - 1];
		finder->met.items[end - 1] = inner;
	}
	return 0;
}

static int finish_context(struct finder *finder, uint32_t context)
{
	int err = 0;

	while (!err && finder->met.count) {
		uint32_t node = finder->met.items[--finder->met.count];
		uint32_t caller = finder->sum->nodes.items[node].caller;
		struct amount through = finder->through[node];

		if (caller != ODB_NONE)
			amount_add(&finder->through[caller], through);
		finder->is_met[node] = false;
		err = take_call(finder, (struct odb_count){ context, node, through.samples,
							    through.weight });
	}
	return err;
}

static int take_stacks(struct finder *finder, const odb_counts *stacks)
{
	int err = 0;

	for (size_t i = 0; !err && i < stacks->count; i++) {
		uint32_t who = stacks->items[i].context;

		err = meet(finder, &stacks->items[i]);
		if (!err && (i + 1 == stacks->count || stacks->items[i + 1].context != who))
			err = finish_context(finder, who);
	}
	return err;
}

int arcs_find(const struct profile *profile, uint32_t counter, arc_fn *take, void *context)
{
	const struct odb_samples *sum = &profile->sum;
	const odb_counts *counts = sum->counters.items[counter].counts;
	OP_AUTO(finder_free)
	struct finder finder = { sum, take, context,
				 .through = op_scratch_alloc(sum->nodes.count + 1,
							     sizeof(struct amount)),
				 .is_met = calloc(sum->nodes.count + 1, sizeof(bool)) };
	int err = finder.through && finder.is_met ? folds_find(&finder.folds, profile, counter)
						  : -ENOMEM;

	if (!err)
		err = take_stacks(&finder, &counts[ODB_STACKS]);
	if (!err)
		err = take_stacks(&finder, &profile->events.items[counter].unlisted);
	OP_FOR_EACH (call, &counts[ODB_ARCS])
		if (!err)
			err = take_call(&finder, *call);
	OP_FOR_EACH (leaf, &counts[ODB_LEAVES]) {
		const struct fold *fold = err ? NULL : fold_of_leaf(&finder.folds, leaf);

		if (fold)
			err = take(context, &(struct arc){ fold->sum.node, *leaf, true });
	}
	return err;
}
