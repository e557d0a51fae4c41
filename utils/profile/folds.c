#include "utils/profile/folds.h"

#include <sys/param.h>

#include "libop/base/cleanup.h"

void folds_free(struct folds *folds)
{
	op_array_free(&folds->all);
	op_map_free(&folds->by_key);
	*folds = (struct folds){ 0 };
}

static uint64_t key_of(const struct odb_samples *sum, const struct odb_count *count)
{
	return (uint64_t)count->context << 32 | odb_samples_leaf(sum, count->node)->image;
}

static bool is_folded(const struct odb_samples *sum, const struct odb_count *stack)
{
	return odb_samples_leaf(sum, stack->node)->span == ODB_ANYWHERE;
}

struct fold *fold_of_leaf(const struct folds *folds, const struct odb_count *leaf)
{
	return op_map_get(&folds->by_key, key_of(folds->sum, leaf));
}

struct fold *fold_of_stack(const struct folds *folds, const struct odb_count *stack)
{
	return is_folded(folds->sum, stack) ? fold_of_leaf(folds, stack) : NULL;
}

static uint32_t common_callers(const struct odb_samples *sum, uint32_t a, uint32_t b)
{
	while (a != b && a != ODB_NONE && b != ODB_NONE) {
		uint32_t *later = a > b ? &a : &b;

		*later = sum->nodes.items[*later].caller;
	}
	return a == b ? a : ODB_NONE;
}

int folds_find(struct folds *folds, const struct profile *profile, uint32_t counter)
{
	const struct odb_samples *sum = &profile->sum;
	const odb_counts *stacks = &sum->counters.items[counter].counts[ODB_STACKS];
	size_t most = 0;

	folds_free(folds);
	folds->sum = sum;
	OP_FOR_EACH (stack, stacks)
		most += is_folded(sum, stack);
	/* The map points into the array, which must not move. */
	if (!op_array_reserve(&folds->all, most))
		return -ENOMEM;
	OP_FOR_EACH (stack, stacks) {
		struct fold *fold = fold_of_stack(folds, stack);
		uint32_t caller = sum->nodes.items[stack->node].caller;

		if (fold) {
			fold->sum.samples += stack->samples;
			fold->sum.weight += stack->weight;
			fold->common = common_callers(sum, fold->common, caller);
		} else if (is_folded(sum, stack) &&
			   (!op_array_push(&folds->all,
					   (struct fold){ .sum = *stack, .common = caller }) ||
			    op_map_put(&folds->by_key, key_of(sum, stack),
				       &folds->all.items[folds->all.count - 1]))) {
			return -ENOMEM;
		}
	}
	return 0;
}

/* Replace *node by the stack that has its innermost frame under @caller. */
static int move_under(struct odb_samples *sum, uint32_t caller, uint32_t *node)
{
	return odb_samples_call(sum, (struct odb_node){ caller, sum->nodes.items[*node].frame },
				node);
}

static int open_leaves(struct folds *folds, struct odb_samples *sum, struct odb_counter *counter)
{
	odb_counts *leaves = &counter->counts[ODB_LEAVES];
	size_t kept = 0;

	OP_FOR_EACH (leaf, leaves) {
		struct fold *fold = fold_of_leaf(folds, leaf);
		struct odb_count stack = *leaf;

		if (!fold || !fold->is_to_open) {
			leaves->items[kept++] = *leaf;
			continue;
		}
		stack.samples = MIN(stack.samples, fold->sum.samples);
		stack.weight = MIN(stack.weight, fold->sum.weight);
		fold->sum.samples -= stack.samples;
		fold->sum.weight -= stack.weight;
		if (move_under(sum, fold->sum.node, &stack.node) ||
		    !op_array_push(&counter->counts[ODB_STACKS], stack))
			return -ENOMEM;
	}
	leaves->count = kept;
	return 0;
}

int folds_open(struct folds *folds, struct profile *profile, uint32_t counter)
{
	struct odb_samples *sum = &profile->sum;
	odb_counts *stacks = &sum->counters.items[counter].counts[ODB_STACKS];
	size_t kept = 0;

	OP_FOR_EACH (stack, stacks) {
		const struct fold *fold = fold_of_stack(folds, stack);

		if (!fold || !fold->is_to_open)
			stacks->items[kept++] = *stack;
	}
	if (kept == stacks->count)
		return 0;
	stacks->count = kept;
	OP_FOR_EACH (fold, &folds->all)
		if (fold->is_to_open && move_under(sum, fold->common, &fold->sum.node))
			return -ENOMEM;
	if (open_leaves(folds, sum, &sum->counters.items[counter]))
		return -ENOMEM;
	OP_FOR_EACH (fold, &folds->all)
		if (fold->is_to_open && (fold->sum.samples || fold->sum.weight) &&
		    !op_array_push(stacks, fold->sum))
			return -ENOMEM;
	return odb_counts_compact(sum, stacks);
}

int folds_open_all(struct profile *profile)
{
	OP_AUTO(folds_free) struct folds folds = { 0 };

	for (uint32_t i = 0; i < profile->sum.counters.count; i++) {
		const odb_counts *leaves = &profile->sum.counters.items[i].counts[ODB_LEAVES];

		if (!leaves->count)
			continue;
		if (folds_find(&folds, profile, i))
			return -ENOMEM;
		OP_FOR_EACH (leaf, leaves) {
			struct fold *fold = fold_of_leaf(&folds, leaf);

			if (fold)
				fold->is_to_open = true;
		}
		if (folds_open(&folds, profile, i))
			return -ENOMEM;
	}
	return 0;
}
