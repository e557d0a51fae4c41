#include "utils/profile/paths.h"

#include "libop/base/cleanup.h"

struct step {
	uint32_t caller;
	uint32_t function;
};

/* Some of the builder's functions. */
struct span {
	uint32_t first;
	uint32_t count;
};

/* The path that a node was last found to be, below some root. */
struct memo {
	uint32_t root_plus_one;
	uint32_t path;
};

struct builder {
	struct paths *paths;
	const struct profile *profile;
	struct namer *namer;
	op_source_frames calls;
	/* By frame, once it has been needed: its function, then those inlined into it. */
	struct span *spans;
	OP_ARRAY(uint32_t) functions;
	struct memo *by_node;
	/* Numbered like the paths. */
	OP_SET(struct step) steps;
	OP_ARRAY(uint32_t) pending;
};

static void builder_free(struct builder *builder)
{
	op_array_free(&builder->calls);
	free(builder->spans);
	op_array_free(&builder->functions);
	free(builder->by_node);
	op_set_free(&builder->steps);
	op_array_free(&builder->pending);
}

void paths_free(struct paths *paths)
{
	groups_free(&paths->groups);
	op_set_free(&paths->functions);
	op_array_free(&paths->all);
}

static int add_function(struct builder *builder, struct path_function function)
{
	uint32_t number;

	if (op_set_intern(&builder->paths->functions, &function, &number))
		return -ENOMEM;
	return op_array_push(&builder->functions, number) ? 0 : -ENOMEM;
}

static int name_frame(struct builder *builder, uint32_t frame)
{
	const struct frame_name *name = namer_frame(builder->namer, frame);
	size_t first = builder->functions.count;

	if (!name || namer_calls(builder->namer, &name->place, &builder->calls))
		return -ENOMEM;

	bool is_cut = builder->profile->sum.images.items[name->image].kind == ODB_IMAGE_CUT;
	struct path_function function = { name->symbol,
					  is_cut ? NULL
						 : namer_image(builder->namer, name->image) };

	if (add_function(builder, function))
		return -ENOMEM;
	/* The last of the calls is the function itself. */
	for (size_t left = builder->calls.count; left > 1; left--) {
		function.symbol = builder->calls.items[left - 2].function;
		if (function.symbol && add_function(builder, function))
			return -ENOMEM;
	}
	builder->spans[frame] =
		(struct span){ (uint32_t)first, (uint32_t)(builder->functions.count - first) };
	return 0;
}

/* Replace *number by that of the path that goes on to @function. */
static int step_to(struct builder *builder, uint32_t function, uint32_t *number)
{
	struct paths *paths = builder->paths;
	struct step step = { *number, function };

	if (*number < builder->steps.count && builder->steps.items[*number].caller != ODB_NONE &&
	    builder->steps.items[*number].function == function) {
		/* A name such as [kernel] stands for any number of functions. */
		paths->all.items[*number].is_recursive =
			paths->functions.items[function].symbol[0] != '[';
		return 0;
	}
	if (op_set_intern(&builder->steps, &step, number))
		return -ENOMEM;
	return *number < paths->all.count ||
			       op_array_push(&paths->all, (struct path){ .caller = step.caller,
									 .function = function })
		       ? 0
		       : -ENOMEM;
}

static int find_root(struct builder *builder, const struct odb_count *count, uint32_t *ret)
{
	static const struct path_function no_stack = { PATHS_NO_STACK, NULL };
	uint32_t number;

	*ret = ODB_NONE;
	if (groups_find(&builder->paths->groups, count, &number) || step_to(builder, number, ret))
		return -ENOMEM;
	if (profile_has_stacks(builder->profile, 0, count->context))
		return 0;
	return op_set_intern(&builder->paths->functions, &no_stack, &number)
		       ? -ENOMEM
		       : step_to(builder, number, ret);
}

static int add_stack(struct builder *builder, uint32_t root, const struct odb_count *count)
{
	const struct odb_node *nodes = builder->profile->sum.nodes.items;
	uint32_t node = count->node;

	for (; node != ODB_NONE && builder->by_node[node].root_plus_one != root + 1;
	     node = nodes[node].caller)
		if (!op_array_push(&builder->pending, node))
			return -ENOMEM;

	uint32_t path = node == ODB_NONE ? root : builder->by_node[node].path;

	while (builder->pending.count) {
		node = builder->pending.items[--builder->pending.count];

		const struct span *span = &builder->spans[nodes[node].frame];

		if (!span->count && name_frame(builder, nodes[node].frame))
			return -ENOMEM;
		for (uint32_t i = 0; i < span->count; i++)
			if (step_to(builder, builder->functions.items[span->first + i], &path))
				return -ENOMEM;
		builder->by_node[node] = (struct memo){ root + 1, path };
	}
	amount_add(&builder->paths->all.items[path].self, amount_of(count));
	return 0;
}

static void add_up(struct paths *paths)
{
	struct path *all = paths->all.items;
	uint32_t next_root = 0;

	/* At first the end is the number of paths from there down. */
	for (size_t i = paths->all.count; i--;) {
		amount_add(&all[i].total, all[i].self);
		all[i].end++;
		if (all[i].caller != ODB_NONE) {
			amount_add(&all[all[i].caller].total, all[i].total);
			all[all[i].caller].end += all[i].end;
		}
	}
	/* Then it is the next free place below the path, until all are given out. */
	OP_FOR_EACH (path, &paths->all) {
		uint32_t *next = path->caller == ODB_NONE ? &next_root : &all[path->caller].end;

		path->first = *next;
		*next += path->end;
		path->end = path->first + 1;
	}
}

int paths_build(struct paths *paths, const struct profile *profile, struct namer *namer,
		struct group_keys keys)
{
	const struct odb_samples *sum = &profile->sum;
	const odb_counts *stacks = &sum->counters.items[0].counts[ODB_STACKS];
	OP_AUTO(builder_free)
	struct builder builder = { paths, profile, namer,
				   .spans = calloc(sum->frames.count + 1, sizeof(struct span)),
				   .by_node = calloc(sum->nodes.count + 1, sizeof(struct memo)) };
	uint32_t root = ODB_NONE;

	paths->groups = (struct groups){ keys, profile, .namer = namer };
	if (!builder.spans || !builder.by_node)
		return -ENOMEM;
	OP_FOR_EACH (count, stacks) {
		bool is_new = count == stacks->items || count->context != count[-1].context;

		if ((is_new && find_root(&builder, count, &root)) ||
		    add_stack(&builder, root, count))
			return -ENOMEM;
	}
	add_up(paths);
	return 0;
}
