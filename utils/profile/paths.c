#include "utils/profile/paths.h"

#include "libop/base/cleanup.h"

enum { LONGEST_CYCLE = 16 };

struct step {
	uint32_t caller;
	uint32_t function;
};

/* A function, and its name as the file has it, or NULL. */
struct call {
	uint32_t function;
	const char *raw;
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
	OP_ARRAY(struct call) functions;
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

static int add_function(struct builder *builder, struct path_function function, const char *raw)
{
	struct call call = { .raw = raw };

	if (!function.symbol ||
	    op_set_intern(&builder->paths->functions, &function, &call.function))
		return -ENOMEM;
	return op_array_push(&builder->functions, call) ? 0 : -ENOMEM;
}

static int name_frame(struct builder *builder, uint32_t frame)
{
	const struct frame_name *name = namer_frame(builder->namer, frame);
	size_t first = builder->functions.count;

	builder->calls.count = 0;
	if (!name ||
	    (!builder->profile->query.without_inlined && code_calls(&name->place, &builder->calls)))
		return -ENOMEM;

	uint32_t kind = builder->profile->sum.images.items[name->image].kind;
	struct path_function function = { name->symbol,
					  kind == ODB_IMAGE_CUT || kind == ODB_IMAGE_WAIT
						  ? NULL
						  : namer_image(builder->namer, name->image) };

	if (add_function(builder, function, name->place.function))
		return -ENOMEM;
	/* The last of the calls is the function itself. */
	for (size_t left = builder->calls.count; left > 1; left--) {
		struct op_function inlined = { .name = builder->calls.items[left - 2].function };

		if (!inlined.name)
			continue;
		function.symbol = namer_function(builder->namer, name->image, &inlined);
		if (add_function(builder, function, inlined.name))
			return -ENOMEM;
	}
	builder->spans[frame] =
		(struct span){ (uint32_t)first, (uint32_t)(builder->functions.count - first) };
	return 0;
}

/* Overloads, and the parts that a compiler splits off, can be shown under one name. */
static bool are_namesakes(const char *a, const char *b)
{
	return a && b && !strncmp(a, "_Z", 2) && !strncmp(b, "_Z", 2) && strcmp(a, b) != 0;
}

/* The number of functions in the cycle that @step has just been through twice, or 0. */
static size_t cycle_closed_by(const struct builder *builder, struct step step)
{
	uint32_t last[2 * LONGEST_CYCLE];
	size_t count = 0;

	/* The first step of all is to a group. */
	for (; step.caller != ODB_NONE && count < OP_COUNT_OF(last);
	     step = builder->steps.items[step.caller]) {
		size_t length = (count + 1) / 2;

		last[count++] = step.function;
		if (count % 2 == 0 && last[0] == last[length] &&
		    !memcmp(last, last + length, length * sizeof(*last)))
			return length;
	}
	return 0;
}

static void mark_cycle(struct paths *paths, uint32_t number, size_t length)
{
	for (; length--; number = paths->all.items[number].caller) {
		struct path *path = &paths->all.items[number];

		/* A name such as [kernel] stands for any number of functions. */
		path->is_recursive = paths->functions.items[path->function].symbol[0] != '[';
	}
}

/* Replace *number by that of the path that goes on to @function. */
static int step_to(struct builder *builder, uint32_t function, bool may_recurse, uint32_t *number)
{
	struct paths *paths = builder->paths;
	struct step step = { *number, function };
	size_t cycle = cycle_closed_by(builder, step);

	if (cycle) {
		for (size_t i = 1; i < cycle; i++)
			*number = builder->steps.items[*number].caller;
		if (may_recurse)
			mark_cycle(paths, *number, cycle);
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
	if (groups_find(&builder->paths->groups, count, &number) ||
	    step_to(builder, number, false, ret))
		return -ENOMEM;
	if (profile_has_stacks(builder->profile, 0, count->context))
		return 0;
	return op_set_intern(&builder->paths->functions, &no_stack, &number)
		       ? -ENOMEM
		       : step_to(builder, number, false, ret);
}

/* Of a frame that has been named. */
static const char *innermost_name(const struct builder *builder, uint32_t frame)
{
	struct span span = builder->spans[frame];

	return builder->functions.items[span.first + span.count - 1].raw;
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
	const char *caller = node == ODB_NONE ? NULL : innermost_name(builder, nodes[node].frame);

	while (builder->pending.count) {
		node = builder->pending.items[--builder->pending.count];

		const struct span *span = &builder->spans[nodes[node].frame];

		if (!span->count && name_frame(builder, nodes[node].frame))
			return -ENOMEM;
		for (uint32_t i = 0; i < span->count; i++) {
			struct call call = builder->functions.items[span->first + i];

			if (step_to(builder, call.function, !are_namesakes(caller, call.raw),
				    &path))
				return -ENOMEM;
			caller = call.raw;
		}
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
