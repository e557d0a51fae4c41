#include "utils/page/flame.h"

#include "libop/base/cleanup.h"
#include "libop/base/text.h"
#include "utils/profile/waits.h"

/* Adds one side. */
struct builder {
	struct flame *flame;
	const struct format_options *options;
	struct stacks stacks;
	struct groups groups;
	struct op_buffer text;
	OP_ARRAY(uint32_t) path;
	/* The flame's numbers for those of the side. */
	OP_ARRAY(uint32_t) function_numbers;
	OP_ARRAY(uint32_t) stack_numbers;
	OP_ARRAY(uint32_t) group_numbers;
};

static void builder_free(struct builder *builder)
{
	stacks_free(&builder->stacks);
	groups_free(&builder->groups);
	op_buffer_free(&builder->text);
	op_array_free(&builder->path);
	op_array_free(&builder->function_numbers);
	op_array_free(&builder->stack_numbers);
	op_array_free(&builder->group_numbers);
}

void flame_free(struct flame *flame)
{
	op_pool_free(&flame->strings);
	op_set_free(&flame->functions);
	op_set_free(&flame->stacks);
	op_set_free(&flame->groups);
	for (size_t i = 0; i < DIFF_SIDES; i++) {
		OP_FOR_EACH (track, &flame->sides[i].tracks) {
			op_set_free(&track->rows);
			op_array_free(&track->amounts);
		}
		op_array_free(&flame->sides[i].tracks);
	}
}

int flame_function(struct flame *flame, struct flame_function function, uint32_t *ret)
{
	function.name = op_pool_intern(&flame->strings, function.name);
	function.image = op_pool_intern(&flame->strings, function.image);
	return function.name && function.image ? op_set_intern(&flame->functions, &function, ret)
					       : -ENOMEM;
}

/* Between two profiles a file may have moved, and generated code is another process's. */
static const char *image_text(struct builder *builder, const char *image)
{
	if (builder->flame->side_count == 1)
		return image;
	if (!builder->options->has_long_filenames)
		image = op_base_name(image);

	const char *process = image[0] == '/' ? NULL : strstr(image, " (tgid:");

	builder->text.size = 0;
	op_buffer_add(&builder->text, image, process ? (size_t)(process - image) : strlen(image));
	return op_buffer_text(&builder->text);
}

static int add_new_functions(struct builder *builder)
{
	while (builder->function_numbers.count < builder->stacks.functions.count) {
		const struct stack_function *named =
			&builder->stacks.functions.items[builder->function_numbers.count];
		struct flame_function function = { named->symbol,
						   named->image ? image_text(builder, named->image)
								: "",
						   !named->image      ? FLAME_MARK
						   : named->is_kernel ? FLAME_KERNEL
								      : FLAME_USER,
						   named->is_inlined };
		uint32_t number;

		if (builder->text.failed || flame_function(builder->flame, function, &number) ||
		    !op_array_push(&builder->function_numbers, number))
			return -ENOMEM;
	}
	return 0;
}

static int find_stack(struct builder *builder, uint32_t node, uint32_t *ret)
{
	if (stacks_find(&builder->stacks, node, ret) || add_new_functions(builder))
		return -ENOMEM;
	while (builder->stack_numbers.count < builder->stacks.all.count) {
		struct stack stack = builder->stacks.all.items[builder->stack_numbers.count];
		uint32_t number;

		if (stack.caller != ODB_NONE)
			stack.caller = builder->stack_numbers.items[stack.caller];
		stack.function = builder->function_numbers.items[stack.function];
		if (op_set_intern(&builder->flame->stacks, &stack, &number) ||
		    !op_array_push(&builder->stack_numbers, number))
			return -ENOMEM;
	}
	*ret = builder->stack_numbers.items[*ret];
	return 0;
}

/* Even a sample without callers has several frames if it is a wait, or in an inlined call. */
static int put_on_image(struct builder *builder, uint32_t *number)
{
	struct flame *flame = builder->flame;
	uint32_t outermost = 0;

	builder->path.count = 0;
	for (uint32_t at = *number; at != ODB_NONE; at = flame->stacks.items[at].caller) {
		outermost = flame->stacks.items[at].function;
		if (!op_array_push(&builder->path, outermost))
			return -ENOMEM;
	}

	const char *image = flame->functions.items[outermost].image;
	struct flame_function function = { op_base_name(image), image, FLAME_IMAGE, false };

	if (!*image)
		return 0;
	if (flame_function(flame, function, &outermost) ||
	    !op_array_push(&builder->path, outermost))
		return -ENOMEM;
	for (*number = ODB_NONE; builder->path.count;) {
		struct stack stack = { *number, builder->path.items[--builder->path.count] };

		if (op_set_intern(&flame->stacks, &stack, number))
			return -ENOMEM;
	}
	return 0;
}

static int add_group(struct builder *builder, const struct group *found)
{
	struct flame *flame = builder->flame;
	struct flame_group group = { 0 };
	uint32_t number;

	for (size_t i = 0; i < flame->keys.count; i++) {
		builder->text.size = 0;
		format_group_value(&builder->text, &flame->keys, found, i, builder->options);
		group.values[i] = op_pool_intern(&flame->strings, op_buffer_text(&builder->text));
		if (builder->text.failed || !group.values[i])
			return -ENOMEM;
	}
	return op_set_intern(&flame->groups, &group, &number) ||
			       !op_array_push(&builder->group_numbers, number)
		       ? -ENOMEM
		       : 0;
}

static int find_group(struct builder *builder, const struct odb_count *count, uint32_t *ret)
{
	if (groups_find(&builder->groups, count, ret) ||
	    (*ret == builder->group_numbers.count &&
	     add_group(builder, &builder->groups.all.items[*ret])))
		return -ENOMEM;
	*ret = builder->group_numbers.items[*ret];
	return 0;
}

static int find_code(struct builder *builder, uint32_t counter, const struct odb_count *count,
		     struct flame_row *row)
{
	const struct profile *profile = builder->stacks.profile;
	uint32_t place = waits_place(&profile->sum, count->node);

	if (find_stack(builder, count->node, &row->stack) ||
	    (!profile_has_stacks(profile, counter, count->context) &&
	     put_on_image(builder, &row->stack)))
		return -ENOMEM;
	row->place = row->stack;
	return place == count->node ? 0 : find_stack(builder, place, &row->place);
}

static int add_track(struct builder *builder, uint32_t counter, struct flame_track *track)
{
	const struct profile *profile = builder->stacks.profile;
	const odb_counts *counts = &profile->sum.counters.items[counter].counts[ODB_STACKS];
	struct flame_row row = { 0 };
	uint32_t number;

	OP_FOR_EACH (count, counts) {
		if ((count == counts->items || count->context != count[-1].context) &&
		    find_group(builder, count, &row.group))
			return -ENOMEM;
		if (profile->steps.length)
			row.step = (uint32_t)profile_step_of(profile, count->context);
		if (find_code(builder, counter, count, &row) ||
		    op_set_intern(&track->rows, &row, &number) ||
		    (number == track->amounts.count &&
		     !op_array_push(&track->amounts, (struct amount){ 0 })))
			return -ENOMEM;
		amount_add(&track->amounts.items[number], amount_of(count));
	}
	return 0;
}

static int add_side(struct flame *flame, struct flame_side *side,
		    const struct format_options *options)
{
	OP_AUTO(builder_free)
	struct builder builder = { flame, options, stacks_of(side->profile, side->namer),
				   .groups = { flame->keys, side->profile, .namer = side->namer } };

	for (uint32_t i = 0; i < side->profile->events.count; i++)
		if (!op_array_push(&side->tracks, (struct flame_track){ 0 }) ||
		    add_track(&builder, i, &side->tracks.items[i]))
			return -ENOMEM;
	return 0;
}

int flame_build(struct flame *flame, const struct diff_input *inputs, size_t count,
		const struct format_options *options)
{
	flame->side_count = count;
	for (size_t i = 0; i < count; i++) {
		flame->sides[i] =
			(struct flame_side){ inputs[i].profile, .namer = inputs[i].namer };
		if (add_side(flame, &flame->sides[i], options))
			return -ENOMEM;
	}
	return 0;
}
