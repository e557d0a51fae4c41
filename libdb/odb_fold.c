#include "libdb/odb_fold.h"

#include <sys/param.h>

#include "libdb/odb_merge.h"
#include "libdb/odb_ranking.h"
#include "libop/base/cleanup.h"

/* An anonymous region is one process's own, and keeps its identity with the share of these rows. */
enum { ROWS_PER_REGION = 16 };

/* A detail has nodes of its own. */
enum { ROWS_PER_DETAIL = 2 };

/* A stack as one context has it, with the worth of all that passes through. */
struct branch {
	uint32_t parent;
	uint32_t node;
	uint64_t worth;
};

struct folder {
	struct odb_samples *samples;
	struct odb_counter *counter;
	const struct odb_outliner *outliner;
	/* By image: the one that takes its samples, which is itself unless it is a minor region. */
	OP_ARRAY(uint32_t) heirs;
	/* By frame that ends a stack: that of its function. */
	OP_ARRAY(uint32_t) functions;
	/* By node: its latest branch, or ODB_NONE. */
	OP_ARRAY(uint32_t) latest;
	/* Each comes after its parent. */
	OP_ARRAY(struct branch) branches;
	/* By count of a stack: the branch of its function. */
	OP_ARRAY(uint32_t) tips;
	OP_ARRAY(uint32_t) path;
};

static void folder_free(struct folder *folder)
{
	op_array_free(&folder->heirs);
	op_array_free(&folder->functions);
	op_array_free(&folder->latest);
	op_array_free(&folder->branches);
	op_array_free(&folder->tips);
	op_array_free(&folder->path);
}

/* Make sure that a table has an item @index. Yields false if memory is short. */
#define REACH(table, index) reach(&(table)->items, &(table)->count, &(table)->capacity, index)

static bool reach(uint32_t **items, size_t *count, size_t *capacity, size_t index)
{
	if (index >= *capacity && !op_array_grow(items, capacity, index + 1, sizeof(**items)))
		return false;
	while (*count <= index)
		(*items)[(*count)++] = ODB_NONE;
	return true;
}

static int find_heirs(struct folder *folder, size_t rows)
{
	struct odb_samples *samples = folder->samples;
	size_t images = samples->images.count;
	OP_AUTO(op_freep) uint64_t *worths = calloc(images + 1, sizeof(*worths));
	uint64_t whole = 0;

	if (!worths)
		return -ENOMEM;
	OP_FOR_EACH (count, &folder->counter->counts[ODB_STACKS]) {
		worths[odb_samples_leaf(samples, count->node)->image] += odb_worth(count);
		whole += odb_worth(count);
	}
	for (uint32_t i = 0; i < images; i++) {
		const struct odb_image *image = &samples->images.items[i];
		struct odb_image any = { image->name, .kind = ODB_IMAGE_ANON };
		bool is_minor = image->kind == ODB_IMAGE_ANON &&
				worths[i] < whole / MAX(rows / ROWS_PER_REGION, 1);
		uint32_t heir = i;

		if ((is_minor && odb_samples_image(samples, any, &heir)) ||
		    !op_array_push(&folder->heirs, heir))
			return -ENOMEM;
	}
	return 0;
}

/* The numbers of all frames, image by image. */
static uint32_t *order_frames(const struct odb_samples *samples)
{
	OP_AUTO(op_freep) uint32_t *starts = calloc(samples->images.count + 1, sizeof(*starts));
	uint32_t *order = starts ? calloc(samples->frames.count + 1, sizeof(*order)) : NULL;

	if (!order)
		return NULL;
	OP_FOR_EACH (frame, &samples->frames)
		starts[frame->image + 1]++;
	for (size_t image = 1; image < samples->images.count; image++)
		starts[image] += starts[image - 1];
	for (uint32_t i = 0; i < samples->frames.count; i++)
		order[starts[samples->frames.items[i].image]++] = i;
	return order;
}

int odb_fold_settle(struct odb_samples *samples, const struct odb_outliner *outliner)
{
	OP_AUTO(op_freep) uint32_t *order = order_frames(samples);

	for (size_t i = 0; order && outliner->settle && i < samples->frames.count; i++) {
		struct odb_frame *frame = &samples->frames.items[order[i]];
		const struct odb_image *image = &samples->images.items[frame->image];

		if (image->kind == ODB_IMAGE_ANON && frame->span != ODB_ANYWHERE)
			outliner->settle(outliner->context, image, frame);
	}
	return order ? 0 : -ENOMEM;
}

static int find_function(struct folder *folder, uint32_t frame)
{
	struct odb_samples *samples = folder->samples;
	struct odb_frame wide = samples->frames.items[frame];

	if (folder->heirs.items[wide.image] != wide.image)
		wide = odb_anywhere_in(folder->heirs.items[wide.image]);
	else if (!wide.span && folder->outliner->widen)
		folder->outliner->widen(folder->outliner->context,
					&samples->images.items[wide.image], &wide);
	return op_set_intern(&samples->frames, &wide, &folder->functions.items[frame]);
}

static int find_functions(struct folder *folder)
{
	const struct odb_samples *samples = folder->samples;
	OP_AUTO(op_freep) uint32_t *order = order_frames(samples);
	size_t frames = samples->frames.count;

	if (!order || !REACH(&folder->functions, frames))
		return -ENOMEM;
	for (size_t kind = 0; kind < ODB_COUNTS_KINDS; kind++)
		OP_FOR_EACH (count, &folder->counter->counts[kind])
			folder->functions.items[samples->nodes.items[count->node].frame] = 0;
	for (size_t i = 0; i < frames; i++)
		if (folder->functions.items[order[i]] != ODB_NONE &&
		    find_function(folder, order[i]))
			return -ENOMEM;
	return 0;
}

/* Replace a stack with the one that has its innermost function. */
static int widen_stack(struct folder *folder, uint32_t *stack)
{
	struct odb_node node = folder->samples->nodes.items[*stack];
	uint32_t function = folder->functions.items[node.frame];

	return function == node.frame
		       ? 0
		       : odb_samples_call(folder->samples,
					  (struct odb_node){ node.caller, function }, stack);
}

static int widen_leaves(struct folder *folder)
{
	OP_FOR_EACH (leaf, &folder->counter->counts[ODB_LEAVES])
		if (widen_stack(folder, &leaf->node))
			return -ENOMEM;
	return 0;
}

/* Find or add the branch of @node, in the context whose branches begin at @first. */
static int find_branch(struct folder *folder, size_t first, uint32_t node, uint32_t *ret)
{
	if (!REACH(&folder->latest, node))
		return -ENOMEM;

	uint32_t *latest = folder->latest.items;

	for (; node != ODB_NONE && (latest[node] == ODB_NONE || latest[node] < first);
	     node = folder->samples->nodes.items[node].caller)
		if (!op_array_push(&folder->path, node))
			return -ENOMEM;
	*ret = node == ODB_NONE ? ODB_NONE : latest[node];
	while (folder->path.count) {
		node = folder->path.items[--folder->path.count];
		if (!op_array_push(&folder->branches, (struct branch){ *ret, node, 0 }))
			return -ENOMEM;
		*ret = latest[node] = (uint32_t)folder->branches.count - 1;
	}
	return 0;
}

static int grow_branches(struct folder *folder)
{
	uint32_t context = ODB_NONE;
	size_t first = 0;

	OP_FOR_EACH (count, &folder->counter->counts[ODB_STACKS]) {
		uint32_t stack = count->node;
		uint32_t tip;

		if (count->context != context)
			first = folder->branches.count;
		context = count->context;
		if (widen_stack(folder, &stack) || find_branch(folder, first, stack, &tip) ||
		    !op_array_push(&folder->tips, tip))
			return -ENOMEM;
		folder->branches.items[tip].worth += odb_worth(count);
	}
	for (size_t i = folder->branches.count; i--;) {
		const struct branch *branch = &folder->branches.items[i];

		if (branch->parent != ODB_NONE)
			folder->branches.items[branch->parent].worth += branch->worth;
	}
	return 0;
}

/* Whether the count tells more than the branch of its function. */
static bool is_finer(const struct folder *folder, const struct odb_count *count, uint32_t node)
{
	return count->node != node && odb_samples_leaf(folder->samples, node)->span != ODB_ANYWHERE;
}

static int cut_branch(struct folder *folder, const struct branch *tip, size_t least,
		      struct odb_count *count)
{
	struct odb_samples *samples = folder->samples;
	struct odb_node function = { ODB_NONE, samples->nodes.items[tip->node].frame };
	struct odb_frame frame = samples->frames.items[function.frame];
	struct odb_count leaf = *count;
	uint32_t kept = tip->parent;

	while (kept != ODB_NONE && odb_rank_of(folder->branches.items[kept].worth) < least)
		kept = folder->branches.items[kept].parent;
	if (frame.span != ODB_ANYWHERE &&
	    (odb_samples_call(samples, function, &leaf.node) ||
	     !op_array_push(&folder->counter->counts[ODB_LEAVES], leaf)))
		return -ENOMEM;
	return odb_samples_node(samples,
				kept == ODB_NONE ? kept : folder->branches.items[kept].node,
				odb_anywhere_in(frame.image), &count->node);
}

static int fold_stacks(struct folder *folder, size_t rows)
{
	odb_counts *stacks = &folder->counter->counts[ODB_STACKS];
	struct odb_ranking ranking = { 0 };

	if (grow_branches(folder))
		return -ENOMEM;
	OP_FOR_EACH (branch, &folder->branches)
		ranking.counts[odb_rank_of(branch->worth)]++;
	for (size_t i = 0; i < folder->tips.count; i++)
		if (is_finer(folder, &stacks->items[i],
			     folder->branches.items[folder->tips.items[i]].node))
			ranking.counts[odb_rank_of(odb_worth(&stacks->items[i]))]++;

	size_t least = odb_lowest_rank(&ranking, rows);

	for (size_t i = 0; i < folder->tips.count; i++) {
		const struct branch *tip = &folder->branches.items[folder->tips.items[i]];
		struct odb_count *count = &stacks->items[i];

		if (odb_rank_of(tip->worth) < least) {
			if (cut_branch(folder, tip, least, count))
				return -ENOMEM;
		} else if (odb_rank_of(odb_worth(count)) < least ||
			   !is_finer(folder, count, tip->node)) {
			count->node = tip->node;
		}
	}
	return 0;
}

/* A leaf that goes leaves its samples anywhere in its image. */
static int fold_leaves(struct folder *folder, size_t rows)
{
	odb_counts *leaves = &folder->counter->counts[ODB_LEAVES];
	struct odb_ranking ranking = { 0 };
	size_t kept = 0;

	if (odb_counts_compact(folder->samples, leaves))
		return -ENOMEM;
	OP_FOR_EACH (leaf, leaves)
		ranking.counts[odb_rank_of(odb_worth(leaf))]++;

	size_t least = odb_lowest_rank(&ranking, rows);

	OP_FOR_EACH (leaf, leaves)
		if (odb_rank_of(odb_worth(leaf)) >= least &&
		    odb_samples_leaf(folder->samples, leaf->node)->span != ODB_ANYWHERE)
			leaves->items[kept++] = *leaf;
	leaves->count = kept;
	return 0;
}

static int fold_counter(struct odb_samples *samples, struct odb_counter *counter,
			struct odb_fold_limits limits, const struct odb_outliner *outliner)
{
	OP_AUTO(folder_free) struct folder folder = { samples, counter, .outliner = outliner };

	if (odb_fold_totals(samples, counter, limits.totals) ||
	    odb_fold_owners(samples, counter, MAX(limits.stacks, limits.leaves)) ||
	    find_heirs(&folder, MAX(limits.stacks, limits.leaves)) || find_functions(&folder) ||
	    widen_leaves(&folder) || fold_stacks(&folder, limits.stacks) ||
	    fold_leaves(&folder, limits.leaves) || odb_calls_fold(&counter->calls, limits.stacks) ||
	    odb_fold_details(samples, &counter->counts[ODB_DETAILS], folder.functions.items,
			     limits.stacks / ROWS_PER_DETAIL))
		return -ENOMEM;
	return odb_counts_compact(samples, &counter->counts[ODB_STACKS]);
}

static int drop_unused(struct odb_samples *samples)
{
	OP_AUTO(odb_samples_free) struct odb_samples copy = { 0 };

	if (odb_samples_copy(&copy, samples))
		return -ENOMEM;
	odb_samples_free(samples);
	*samples = copy;
	copy = (struct odb_samples){ 0 };
	return 0;
}

size_t odb_fold_rows(const struct odb_samples *samples)
{
	size_t rows = samples->nodes.count;

	OP_FOR_EACH (counter, &samples->counters)
		rows += counter->totals.count + counter->calls.count;
	return rows + samples->contexts.count;
}

int odb_fold(struct odb_samples *samples, struct odb_fold_limits limits,
	     const struct odb_outliner *outliner)
{
	size_t counters = MAX(samples->counters.count, 1);
	struct odb_fold_limits each = { limits.stacks / counters, limits.leaves / counters,
					limits.totals / counters };

	if (odb_samples_compact(samples))
		return -ENOMEM;
	OP_FOR_EACH (counter, &samples->counters)
		if (fold_counter(samples, counter, each, outliner))
			return -ENOMEM;
	return drop_unused(samples);
}
