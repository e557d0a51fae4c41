#include "utils/profile/groups.h"

#include "libop/base/cleanup.h"
#include "libop/base/parse.h"

struct group_sample {
	struct groups *groups;
	const struct odb_context *who;
	uint32_t frame;
};

static int get_application(const struct group_sample *sample, struct group_value *value)
{
	value->text = namer_image(sample->groups->namer, sample->who->application);
	return 0;
}

static int get_comm(const struct group_sample *sample, struct group_value *value)
{
	value->text = op_pool_intern(&sample->groups->strings, sample->who->comm);
	return value->text ? 0 : -ENOMEM;
}

static int get_pid(const struct group_sample *sample, struct group_value *value)
{
	value->number = sample->who->tgid;
	return 0;
}

static int get_tid(const struct group_sample *sample, struct group_value *value)
{
	value->number = sample->who->tid;
	return 0;
}

static int get_cpu(const struct group_sample *sample, struct group_value *value)
{
	value->number = sample->who->cpu;
	return 0;
}

static int get_image(const struct group_sample *sample, struct group_value *value)
{
	const struct odb_frame *frame = &sample->groups->profile->sum.frames.items[sample->frame];

	value->text = namer_image(sample->groups->namer, frame->image);
	return 0;
}

static int get_symbol(const struct group_sample *sample, struct group_value *value)
{
	const struct frame_name *name = namer_frame(sample->groups->namer, sample->frame);

	if (!name)
		return -ENOMEM;
	value->text = namer_row_symbol(sample->groups->namer, name);
	return 0;
}

static int get_line(const struct group_sample *sample, struct group_value *value)
{
	struct namer *namer = sample->groups->namer;
	const struct frame_name *name = namer_frame(namer, sample->frame);
	struct op_source_frame source;

	if (!name || namer_line(namer, &name->place, &source))
		return -ENOMEM;
	value->text = source.file ? source.file : namer_row_symbol(namer, name);
	value->number = source.file ? source.line : GROUP_NO_LINES;
	return 0;
}

static int get_file(const struct group_sample *sample, struct group_value *value)
{
	if (get_line(sample, value))
		return -ENOMEM;
	if (value->number == GROUP_NO_LINES)
		return get_image(sample, value);
	value->number = ODB_NONE;
	return 0;
}

static const struct group_key known_keys[] = {
	{ "app", "application", get_application, .kind = GROUP_IMAGE },
	{ "comm", "comm", get_comm, .kind = GROUP_NAME },
	{ "pid", "tgid", get_pid, .kind = GROUP_NUMBER },
	{ "tid", "tid", get_tid, GROUP_NUMBER, OP_SEPARATE_THREAD, "thread" },
	{ "cpu", "cpu", get_cpu, GROUP_NUMBER, OP_SEPARATE_CPU, "cpu" },
	{ "image", "image", get_image, .kind = GROUP_IMAGE },
	{ "symbol", "symbol", get_symbol, .kind = GROUP_IMAGE },
	{ "file", "file", get_file, .kind = GROUP_SOURCE },
	{ "line", "file", get_line, .kind = GROUP_SOURCE },
};

_Static_assert(OP_COUNT_OF(known_keys) <= GROUP_MAX_KEYS, "each key may be given once");

static int add_key(struct group_keys *keys, const char *name, struct op_error *error)
{
	OP_AUTO(op_buffer_free) struct op_buffer names = { 0 };

	for (size_t i = 0; i < keys->count; i++)
		if (!strcmp(name, keys->items[i]->name))
			return op_fail(error, -EINVAL, "--by: '%s' is given twice", name);
	for (size_t i = 0; i < OP_COUNT_OF(known_keys); i++) {
		if (!strcmp(name, known_keys[i].name)) {
			keys->items[keys->count++] = &known_keys[i];
			return 0;
		}
		op_buffer_printf(&names, "%s%s", i ? ", " : "", known_keys[i].name);
	}
	return op_fail(error, -EINVAL, "--by: '%s' is none of %s", name, op_buffer_text(&names));
}

int group_keys_parse(struct group_keys *keys, const char *text, struct op_error *error)
{
	OP_AUTO(op_freep) char *copy = strdup(text);
	char *list = copy;
	int err = copy ? 0 : op_fail_memory(error);

	for (const char *item; !err && (item = op_next_item(&list));)
		err = add_key(keys, item, error);
	return err;
}

int group_keys_check(const struct group_keys *keys, const struct profile *profile,
		     struct op_error *error)
{
	for (size_t i = 0; i < keys->count; i++)
		if (keys->items[i]->separate & ~profile->separate_seen)
			return op_fail(error, -ENODATA,
				       "--by=%s needs a recording with --separate=%s",
				       keys->items[i]->name, keys->items[i]->separate_name);
	return 0;
}

struct group_keys group_keys_without_source(const struct group_keys *keys)
{
	struct group_keys rest = { 0 };

	for (size_t i = 0; i < keys->count; i++)
		if (keys->items[i]->kind != GROUP_SOURCE)
			rest.items[rest.count++] = keys->items[i];
	return rest;
}

int group_compare(const struct group *a, const struct group *b)
{
	for (size_t i = 0; i < GROUP_MAX_KEYS; i++) {
		struct group_value left = a->values[i];
		struct group_value right = b->values[i];

		if (left.text != right.text)
			return strcmp(left.text, right.text);
		if (left.number != right.number)
			return OP_COMPARE(left.number, right.number);
	}
	return 0;
}

void groups_free(struct groups *groups)
{
	op_set_free(&groups->all);
	op_pool_free(&groups->strings);
}

int groups_find(struct groups *groups, const struct odb_count *count, uint32_t *number)
{
	const struct odb_samples *sum = &groups->profile->sum;
	struct group_sample sample = { groups, &sum->contexts.items[count->context],
				       sum->nodes.items[count->node].frame };
	struct group group = { 0 };

	for (size_t i = 0; i < groups->keys.count; i++) {
		group.values[i].number = ODB_NONE;
		if (groups->keys.items[i]->get(&sample, &group.values[i]))
			return -ENOMEM;
	}
	return op_set_intern(&groups->all, &group, number);
}
