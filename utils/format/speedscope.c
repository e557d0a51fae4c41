/* speedscope's own JSON: a sampled profile for each event, whose stacks start with who ran. */
#include <inttypes.h>

#include "libop/base/cleanup.h"
#include "libop/base/text.h"
#include "utils/format/export.h"
#include "utils/format/format.h"
#include "utils/format/json_writer.h"
#include "utils/profile/stacks.h"

/* By which speedscope knows the format. Nothing is fetched. */
#define SCHEMA "https://www.speedscope.app/file-format-schema.json"

struct frame {
	const char *name;
	const char *image;
};

struct sample {
	/* Where its frames are in the list, outermost first. */
	size_t first;
	size_t depth;
	int64_t weight;
};

struct exporter {
	const struct format_options *options;
	struct json_writer writer;
	struct stacks stacks;
	struct groups groups;
	struct op_pool names;
	OP_SET(struct frame) frames;
	/* Frames that say who ran, each on top of those of the keys before it. */
	OP_SET(struct stack) roots;
	/* Of the event at hand. */
	OP_ARRAY(struct sample) samples;
	OP_ARRAY(uint32_t) list;
};

static void exporter_free(struct exporter *exporter)
{
	stacks_free(&exporter->stacks);
	groups_free(&exporter->groups);
	op_pool_free(&exporter->names);
	op_set_free(&exporter->frames);
	op_set_free(&exporter->roots);
	op_array_free(&exporter->samples);
	op_array_free(&exporter->list);
}

static int push_root(struct exporter *exporter, const char *name, uint32_t *root)
{
	struct frame frame = { op_pool_intern(&exporter->names, name), NULL };
	struct stack stack = { .caller = *root };

	return !frame.name || op_set_intern(&exporter->frames, &frame, &stack.function) ||
			       op_set_intern(&exporter->roots, &stack, root)
		       ? -ENOMEM
		       : 0;
}

static int find_root(struct exporter *exporter, const struct odb_count *count, uint32_t *root)
{
	struct groups *groups = &exporter->groups;
	OP_AUTO(op_buffer_free) struct op_buffer name = { 0 };
	uint32_t group;

	*root = ODB_NONE;
	if (!groups->keys.count)
		return push_root(exporter, stacks_thread_name(groups->profile, count->context),
				 root);
	if (groups_find(groups, count, &group))
		return -ENOMEM;
	for (size_t key = 0; key < groups->keys.count; key++) {
		name.size = 0;
		if (groups->keys.items[key]->kind == GROUP_NUMBER)
			op_buffer_printf(&name, "%s ", groups->keys.items[key]->name);
		format_group_value(&name, &groups->keys, &groups->all.items[group], key,
				   exporter->options);
		if (name.failed || push_root(exporter, op_buffer_text(&name), root))
			return -ENOMEM;
	}
	return 0;
}

/* @key has the root and the stack. */
static int add_sample(struct exporter *exporter, struct sums_key key, int64_t weight)
{
	const struct stack *stacks = exporter->stacks.all.items;
	const struct stack *roots = exporter->roots.items;
	struct sample sample = { exporter->list.count, 0, weight };

	for (uint32_t at = key.second; at != ODB_NONE; at = stacks[at].caller)
		sample.depth++;
	for (uint32_t at = key.first; at != ODB_NONE; at = roots[at].caller)
		sample.depth++;
	if (!op_array_reserve(&exporter->list, sample.depth) ||
	    !op_array_push(&exporter->samples, sample))
		return -ENOMEM;
	exporter->list.count += sample.depth;

	uint32_t *next = &exporter->list.items[exporter->list.count];

	for (uint32_t at = key.second; at != ODB_NONE; at = stacks[at].caller) {
		const struct stack_function *function =
			&exporter->stacks.functions.items[stacks[at].function];
		struct frame frame = { function->symbol, function->image };

		if (op_set_intern(&exporter->frames, &frame, --next))
			return -ENOMEM;
	}
	for (uint32_t at = key.first; at != ODB_NONE; at = roots[at].caller)
		*--next = roots[at].function;
	return 0;
}

static int by_frames(const void *a, const void *b, void *list)
{
	const struct sample *left = a;
	const struct sample *right = b;
	const uint32_t *frames = list;

	for (size_t i = 0; i < left->depth && i < right->depth; i++)
		if (frames[left->first + i] != frames[right->first + i])
			return OP_COMPARE(frames[left->first + i], frames[right->first + i]);
	return OP_COMPARE(left->depth, right->depth);
}

/* In the order of their frames, so that speedscope's first view is a flame graph. */
static int find_samples(struct exporter *exporter, const odb_counts *counts)
{
	OP_AUTO(sums_free) struct sums sums = { .width = 1 };
	struct sums_key key = { 0 };

	exporter->samples.count = exporter->list.count = 0;
	OP_FOR_EACH (count, counts) {
		bool is_new = count == counts->items || count->context != count[-1].context;
		int64_t *weight;

		if ((is_new && find_root(exporter, count, &key.first)) ||
		    stacks_find(&exporter->stacks, count->node, &key.second) ||
		    !(weight = sums_row(&sums, key)))
			return -ENOMEM;
		sums_add(weight, count->weight);
	}
	for (size_t i = 0; i < sums.keys.count; i++)
		if (add_sample(exporter, sums.keys.items[i], sums.values.items[i]))
			return -ENOMEM;
	if (exporter->samples.count)
		qsort_r(exporter->samples.items, exporter->samples.count, sizeof(struct sample),
			by_frames, exporter->list.items);
	return 0;
}

/* There are millions of these numbers, too many to make an object of each. */
static void put_numbers(struct json_writer *writer, json_object *parent, const char *key,
			struct op_buffer *text)
{
	json_object *array = json_put(writer, parent, key, json_object_new_array());

	op_buffer_add_string(text, "]");
	writer->failed |= text->failed;
	if (!writer->failed)
		json_object_set_serializer(array, json_object_userdata_to_json_string,
					   OP_TAKE(text->data), json_object_free_userdata);
}

static void put_samples(struct exporter *exporter, json_object *object)
{
	OP_AUTO(op_buffer_free) struct op_buffer stacks = { 0 };
	OP_AUTO(op_buffer_free) struct op_buffer weights = { 0 };

	op_buffer_printf(&stacks, "[");
	op_buffer_printf(&weights, "[");
	OP_FOR_EACH (sample, &exporter->samples) {
		const char *comma = sample == exporter->samples.items ? "" : ",";

		op_buffer_printf(&stacks, "%s[", comma);
		for (size_t i = 0; i < sample->depth; i++)
			op_buffer_printf(&stacks, "%s%u", i ? "," : "",
					 exporter->list.items[sample->first + i]);
		op_buffer_printf(&stacks, "]");
		op_buffer_printf(&weights, "%s%" PRId64, comma, sample->weight);
	}
	put_numbers(&exporter->writer, object, "samples", &stacks);
	put_numbers(&exporter->writer, object, "weights", &weights);
}

static void put_profile(struct exporter *exporter, json_object *profiles, uint32_t counter)
{
	const struct profile *profile = exporter->groups.profile;
	const struct odb_counter *source = &profile->sum.counters.items[counter];
	struct json_writer *writer = &exporter->writer;
	json_object *object = json_put(writer, profiles, NULL, json_object_new_object());

	json_put_text(writer, object, "type", "sampled");
	json_put_text(writer, object, "name", source->event.name);
	json_put_text(writer, object, "unit",
		      source->event.flags & ODB_EVENT_IS_TIME ? "nanoseconds" : "none");
	json_put_count(writer, object, "startValue", 0);
	json_put_count(writer, object, "endValue", profile->events.items[counter].weight);
	if (find_samples(exporter, &source->counts[ODB_STACKS]))
		writer->failed = true;
	else
		put_samples(exporter, object);
}

int format_speedscope(FILE *out, const struct profile *profile, struct namer *namer,
		      const struct format_options *options)
{
	OP_AUTO(exporter_free)
	struct exporter exporter = {
		.options = options,
		.stacks = stacks_of(profile, namer),
		.groups = { .keys = options->report.keys, .profile = profile, .namer = namer },
	};
	struct json_writer *writer = &exporter.writer;
	json_object *root = json_object_new_object();

	json_put_text(writer, root, "$schema", SCHEMA);
	json_put_text(writer, root, "exporter", PACKAGE_STRING);

	json_object *shared = json_put(writer, root, "shared", json_object_new_object());
	json_object *frames = json_put(writer, shared, "frames", json_object_new_array());
	json_object *profiles = json_put(writer, root, "profiles", json_object_new_array());

	for (uint32_t counter = 0; counter < profile->sum.counters.count; counter++)
		if (profile->events.items[counter].samples)
			put_profile(&exporter, profiles, counter);
	if (profile->is_partial)
		json_put_text(writer, root, "name", PROFILE_PARTIAL);
	OP_FOR_EACH (frame, &exporter.frames) {
		json_object *object = json_put(writer, frames, NULL, json_object_new_object());

		json_put_text(writer, object, "name", frame->name);
		if (frame->image)
			json_put_text(writer, object, "file", frame->image);
	}
	return json_print_line(writer, root, out);
}
