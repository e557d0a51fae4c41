#include "utils/profile/stacks.h"

#include "libop/base/text.h"

struct stack_span {
	uint32_t first;
	uint32_t count;
};

struct stacks stacks_of(const struct profile *profile, struct namer *namer)
{
	return (struct stacks){ .profile = profile,
				.namer = namer,
				.shows_inlined = profile->sum.counters.items[0].event.depth &&
						 !profile->query.without_inlined };
}

void stacks_free(struct stacks *stacks)
{
	op_set_free(&stacks->functions);
	op_set_free(&stacks->all);
	free(stacks->frames);
	op_array_free(&stacks->frame_functions);
	free(stacks->nodes);
	op_array_free(&stacks->path);
	op_array_free(&stacks->calls);
}

static int add_function(struct stacks *stacks, const char *symbol, uint32_t image, bool is_inlined)
{
	const struct odb_image *within = &stacks->profile->sum.images.items[image];
	bool is_mark = within->kind == ODB_IMAGE_CUT || within->kind == ODB_IMAGE_WAIT;
	struct stack_function function = { symbol,
					   is_mark ? NULL : namer_image(stacks->namer, image),
					   odb_image_is_kernel(within), is_inlined };
	uint32_t number;

	return op_set_intern(&stacks->functions, &function, &number) ||
			       !op_array_push(&stacks->frame_functions, number)
		       ? -ENOMEM
		       : 0;
}

static int name_frame(struct stacks *stacks, uint32_t frame)
{
	const struct frame_name *name = namer_frame(stacks->namer, frame);
	size_t first = stacks->frame_functions.count;

	if (!name || add_function(stacks, name->symbol, name->image, false) ||
	    (stacks->shows_inlined && namer_calls(stacks->namer, &name->place, &stacks->calls)))
		return -ENOMEM;
	/* The last of the calls is the function itself. */
	for (size_t left = stacks->calls.count; left > 1; left--) {
		const char *inlined = stacks->calls.items[left - 2].function;

		if (inlined && add_function(stacks, inlined, name->image, true))
			return -ENOMEM;
	}
	stacks->frames[frame] =
		(struct stack_span){ (uint32_t)first,
				     (uint32_t)(stacks->frame_functions.count - first) };
	return 0;
}

/* Replace *number by that of the stack with @frame on top of it. */
static int push_frame(struct stacks *stacks, uint32_t frame, uint32_t *number)
{
	const struct stack_span *span = &stacks->frames[frame];

	if (!span->count && name_frame(stacks, frame))
		return -ENOMEM;
	for (uint32_t i = 0; i < span->count; i++) {
		struct stack stack = { *number, stacks->frame_functions.items[span->first + i] };

		if (op_set_intern(&stacks->all, &stack, number))
			return -ENOMEM;
	}
	return 0;
}

int stacks_find(struct stacks *stacks, uint32_t node, uint32_t *ret)
{
	const struct odb_samples *sum = &stacks->profile->sum;

	if (!stacks->frames)
		stacks->frames = calloc(sum->frames.count + 1, sizeof(*stacks->frames));
	if (!stacks->nodes)
		stacks->nodes = calloc(sum->nodes.count + 1, sizeof(*stacks->nodes));
	if (!stacks->frames || !stacks->nodes)
		return -ENOMEM;
	for (; node != ODB_NONE && !stacks->nodes[node]; node = sum->nodes.items[node].caller)
		if (!op_array_push(&stacks->path, node))
			return -ENOMEM;
	*ret = node == ODB_NONE ? ODB_NONE : stacks->nodes[node] - 1;
	while (stacks->path.count) {
		node = stacks->path.items[--stacks->path.count];
		if (push_frame(stacks, sum->nodes.items[node].frame, ret))
			return -ENOMEM;
		stacks->nodes[node] = *ret + 1;
	}
	return 0;
}

const char *stacks_thread_name(const struct profile *profile, uint32_t context)
{
	const struct odb_context *who = &profile->sum.contexts.items[context];

	return who->tgid == ODB_NONE && !who->comm[0]
		       ? op_base_name(profile->sum.images.items[who->application].name)
		       : who->comm;
}
