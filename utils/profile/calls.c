#include "utils/profile/calls.h"

#include <inttypes.h>

#include "libop/base/cleanup.h"

struct key {
	const char *symbol;
	const char *image;
	/* A lower number, or ODB_NONE. */
	uint64_t caller;
};

struct branch {
	struct call_path row;
	/* The self time of all that is in and below it, and how many paths those are. */
	uint64_t worth;
	size_t size;
	/* Its row, and that of its next callee. */
	size_t place;
	size_t next_place;
};

struct builder {
	OP_SET(struct key) keys;
	/* With a key's number in place of each node. */
	odb_calls calls;
	/* By key, and the same in the order in which they are placed. */
	OP_ARRAY(struct branch) branches;
	OP_ARRAY(struct branch *) order;
};

static void builder_free(struct builder *builder)
{
	op_set_free(&builder->keys);
	op_array_free(&builder->calls);
	op_array_free(&builder->branches);
	op_array_free(&builder->order);
}

void call_paths_free(struct call_paths *paths)
{
	op_array_free(&paths->rows);
}

static uint32_t find_counter(const struct profile *profile)
{
	for (uint32_t i = 0; i < profile->sum.counters.count; i++)
		if (profile->sum.counters.items[i].calls.count)
			return i;
	return ODB_NONE;
}

int call_paths_check(const struct profile *profile, struct op_warner warner, struct op_error *error)
{
	uint32_t number = find_counter(profile);
	struct odb_call_cost sum = { 0 };

	if (number == ODB_NONE)
		return op_fail(error, -ENODATA,
			       "--calls needs traced calls, and there are none here; record with "
			       "operf --trace or --trace-all");

	const struct odb_counter *counter = &profile->sum.counters.items[number];

	OP_FOR_EACH (row, &counter->calls)
		odb_call_cost_add(&sum, &row->cost);
	OP_FOR_EACH (other, &profile->sum.counters)
		if (other != counter && other->calls.count)
			op_warn(&warner, "calls were also traced as %s; event:%s shows those",
				other->event.name, other->event.name);
	if (sum.calls < profile->events.items[number].samples)
		op_warn(&warner,
			"%" PRIu64 " calls are not shown, since roll-ups keep only the paths with "
			"the most time; opreport --symbols still counts them",
			profile->events.items[number].samples - sum.calls);
	if (counter->stats.of[ODB_TRACE_GAPS])
		op_warn(&warner,
			"the trace has %" PRIu64 " gaps; calls in them are missing, those around "
			"them are cut short, and later paths lack their outer functions",
			counter->stats.of[ODB_TRACE_GAPS]);
	return 0;
}

static int name_paths(struct builder *builder, const struct odb_samples *sum,
		      const odb_calls *calls, struct namer *namer)
{
	/* By node: not 0 if a path has it, and then the number of its key. */
	OP_AUTO(op_freep) uint32_t *numbers = calloc(sum->nodes.count + 1, sizeof(*numbers));

	if (!numbers)
		return -ENOMEM;
	OP_FOR_EACH (row, calls)
		for (uint32_t node = row->node; node != ODB_NONE && !numbers[node];
		     node = sum->nodes.items[node].caller)
			numbers[node] = 1;
	for (uint32_t i = 0; i < sum->nodes.count; i++) {
		const struct odb_node *node = &sum->nodes.items[i];

		if (!numbers[i])
			continue;

		const struct frame_name *name = namer_frame(namer, node->frame);

		if (!name)
			return -ENOMEM;

		bool is_cut = sum->images.items[name->image].kind == ODB_IMAGE_CUT;
		struct key key = { name->symbol, is_cut ? NULL : namer_image(namer, name->image),
				   node->caller == ODB_NONE ? ODB_NONE : numbers[node->caller] };

		if (op_set_intern(&builder->keys, &key, &numbers[i]))
			return -ENOMEM;
	}
	OP_FOR_EACH (row, calls)
		if (!op_array_push(
			    &builder->calls,
			    (struct odb_call_row){ 0, numbers[row->node], row->bucket, row->cost }))
			return -ENOMEM;
	odb_calls_compact(&builder->calls);
	return 0;
}

static int measure_paths(struct builder *builder)
{
	size_t next = 0;

	for (uint32_t i = 0; i < builder->keys.count; i++) {
		const struct key *key = &builder->keys.items[i];
		const struct odb_call_row *first = builder->calls.items + next;
		struct call_path row = { .parent = (uint32_t)key->caller,
					 .symbol = key->symbol,
					 .image = key->image };
		size_t count = 0;

		for (; next < builder->calls.count && first[count].node == i; next++)
			odb_call_cost_add(&row.cost, &first[count++].cost);
		row.median = odb_calls_percentile(first, count, 50);
		row.p99 = odb_calls_percentile(first, count, 99);
		if (row.parent < builder->branches.count)
			row.depth = builder->branches.items[row.parent].row.depth + 1;
		if (!op_array_push(&builder->branches,
				   (struct branch){ .row = row, .worth = row.cost.self }))
			return -ENOMEM;
	}
	return 0;
}

/* Callers come before their callees. */
static int by_depth_and_worth(const void *left, const void *right)
{
	const struct branch *a = *(struct branch *const *)left;
	const struct branch *b = *(struct branch *const *)right;
	int names = strcmp(a->row.symbol, b->row.symbol);

	return a->row.depth != b->row.depth ? OP_COMPARE(a->row.depth, b->row.depth)
	       : a->worth != b->worth	    ? OP_COMPARE(b->worth, a->worth)
	       : names			    ? names
					    : OP_COMPARE(a, b);
}

int call_paths_build(struct call_paths *paths, const struct profile *profile, struct namer *namer,
		     double threshold)
{
	OP_AUTO(builder_free) struct builder builder = { 0 };
	struct branch root = { 0 };

	paths->counter = find_counter(profile);
	if (name_paths(&builder, &profile->sum, &profile->sum.counters.items[paths->counter].calls,
		       namer) ||
	    measure_paths(&builder))
		return -ENOMEM;

	double least = (double)profile->events.items[paths->counter].weight * threshold / 100;
	struct branch *all = builder.branches.items;

	for (size_t i = builder.branches.count; i--;) {
		struct branch *parent =
			all[i].row.parent == ODB_NONE ? &root : &all[all[i].row.parent];

		parent->worth += all[i].worth;
		if (!all[i].size && (double)all[i].worth < least) {
			paths->hidden++;
			continue;
		}
		parent->size += ++all[i].size;
		if (!op_array_push(&builder.order, &all[i]))
			return -ENOMEM;
	}
	op_array_sort(&builder.order, by_depth_and_worth);
	if (!op_array_reserve(&paths->rows, root.size + 1))
		return -ENOMEM;
	paths->rows.count = root.size;
	OP_FOR_EACH (next, &builder.order) {
		struct branch *branch = *next;
		struct branch *parent =
			branch->row.parent == ODB_NONE ? &root : &all[branch->row.parent];

		branch->place = parent->next_place;
		branch->next_place = branch->place + 1;
		parent->next_place += branch->size;
		if (parent != &root)
			branch->row.parent = (uint32_t)parent->place;
		paths->rows.items[branch->place] = branch->row;
	}
	return 0;
}
