#include "utils/profile/groups.h"

#include <sys/param.h>

#include "libop/base/cleanup.h"
#include "libop/base/parse.h"
#include "utils/profile/cgroup.h"
#include "utils/profile/detail_keys.h"
#include "utils/profile/details.h"
#include "utils/profile/waits.h"

#define UNKNOWN GROUP_UNKNOWN

static int get_application(const struct group_sample *sample, struct group_value *value)
{
	value->text = namer_image(sample->groups->namer, sample->who->application);
	return 0;
}

int group_set_text(const struct group_sample *sample, const char *text, struct group_value *value)
{
	value->text = op_pool_intern(&sample->groups->strings, text);
	return value->text ? 0 : -ENOMEM;
}

/* The kernel, too, gives no id to a task that is all but gone. */
static bool is_folded(const struct odb_context *who)
{
	return who->tgid == ODB_NONE && strcmp(who->comm, UNKNOWN) != 0;
}

static int get_comm(const struct group_sample *sample, struct group_value *value)
{
	const struct odb_context *who = sample->who;

	return group_set_text(sample, is_folded(who) && !who->comm[0] ? GROUP_FOLDED : who->comm,
			      value);
}

static int set_task(const struct group_sample *sample, uint32_t id, struct group_value *value)
{
	value->number = id;
	if (sample->who->tgid != ODB_NONE)
		return 0;
	return group_set_text(sample, is_folded(sample->who) ? GROUP_FOLDED : UNKNOWN, value);
}

static int get_pid(const struct group_sample *sample, struct group_value *value)
{
	return set_task(sample, sample->who->tgid, value);
}

static int get_tid(const struct group_sample *sample, struct group_value *value)
{
	return set_task(sample, sample->who->tid, value);
}

static int get_cpu(const struct group_sample *sample, struct group_value *value)
{
	value->number = sample->who->cpu;
	return 0;
}

static struct odb_labels labels_of(const struct group_sample *sample)
{
	return odb_labels_of(&sample->groups->profile->sum, sample->who);
}

static int get_cgroup(const struct group_sample *sample, struct group_value *value)
{
	const char *path = labels_of(sample).cgroup;

	value->text = path;
	return *path ? 0 : group_set_text(sample, UNKNOWN, value);
}

static int get_host(const struct group_sample *sample, struct group_value *value)
{
	value->text = labels_of(sample).host;
	return value->text ? 0 : group_set_text(sample, UNKNOWN, value);
}

static int derive(const struct group_sample *sample,
		  void (*add_name)(const char *path, struct op_buffer *out),
		  struct group_value *value)
{
	OP_AUTO(op_buffer_free) struct op_buffer name = { 0 };
	struct op_map *known = &sample->groups->derived[sample->key];
	const char *path = labels_of(sample).cgroup;

	value->text = op_map_get(known, (uintptr_t)path);
	if (value->text)
		return 0;
	add_name(path, &name);
	if (!name.size)
		op_buffer_printf(&name, *path ? GROUP_NONE : UNKNOWN);
	if (name.failed || group_set_text(sample, op_buffer_text(&name), value))
		return -ENOMEM;
	return op_map_put(known, (uintptr_t)path, (void *)value->text);
}

static int get_unit(const struct group_sample *sample, struct group_value *value)
{
	return derive(sample, cgroup_unit, value);
}

static int get_container(const struct group_sample *sample, struct group_value *value)
{
	return derive(sample, cgroup_container, value);
}

static int get_pod(const struct group_sample *sample, struct group_value *value)
{
	return derive(sample, cgroup_pod, value);
}

static int get_cmdline(const struct group_sample *sample, struct group_value *value)
{
	const struct odb_context *who = sample->who;
	const struct odb_image *program =
		&sample->groups->profile->sum.images.items[who->application];
	char text[sizeof(UNKNOWN " ") + ODB_COMM_SIZE];

	value->text = labels_of(sample).cmdline;
	if (*value->text)
		return 0;
	if (is_folded(who))
		return group_set_text(sample, GROUP_FOLDED, value);
	if (!strcmp(who->comm, UNKNOWN))
		return group_set_text(sample, UNKNOWN, value);
	/* A kernel thread has none, and is shown as ps shows it. */
	snprintf(text, sizeof(text), odb_image_is_kernel(program) ? "[%s]" : UNKNOWN " %s",
		 who->comm);
	return group_set_text(sample, text, value);
}

static const struct frame_name *name_of(const struct group_sample *sample)
{
	return namer_frame(sample->groups->namer,
			   waits_frame(&sample->groups->profile->sum, sample->node));
}

static int get_image(const struct group_sample *sample, struct group_value *value)
{
	const struct odb_frame *frame =
		odb_samples_leaf(&sample->groups->profile->sum, sample->node);

	value->text = namer_image(sample->groups->namer, frame->image);
	return 0;
}

static int get_symbol(const struct group_sample *sample, struct group_value *value)
{
	const struct frame_name *name = name_of(sample);

	if (!name)
		return -ENOMEM;
	value->text = namer_row_symbol(sample->groups->namer, name);
	return 0;
}

static int get_line(const struct group_sample *sample, struct group_value *value)
{
	struct namer *namer = sample->groups->namer;
	const struct frame_name *name = name_of(sample);
	struct op_source_frame source;

	if (!name || namer_line(namer, &name->place, &source))
		return -ENOMEM;
	value->text = source.file ? source.file : namer_row_symbol(namer, name);
	value->number = source.file ? source.line : GROUP_NO_LINES;
	return 0;
}

static int get_file(const struct group_sample *sample, struct group_value *value)
{
	const struct odb_samples *sum = &sample->groups->profile->sum;

	if (get_line(sample, value))
		return -ENOMEM;
	if (value->number == GROUP_NO_LINES)
		value->text = namer_image(sample->groups->namer,
					  sum->frames.items[waits_frame(sum, sample->node)].image);
	else
		value->number = ODB_NONE;
	return 0;
}

static const struct group_key known_keys[] = {
	{ "app", "application", get_application, .kind = GROUP_IMAGE },
	{ "comm", "comm", get_comm, .kind = GROUP_NAME },
	{ "unit", "unit", get_unit, GROUP_NAME, .aspect = PROFILE_CGROUP },
	{ "container", "container", get_container, GROUP_ID, .aspect = PROFILE_CGROUP },
	{ "pod", "pod", get_pod, GROUP_NAME, .aspect = PROFILE_CGROUP },
	{ "cgroup", "cgroup", get_cgroup, GROUP_NAME, .aspect = PROFILE_CGROUP },
	{ "cmdline", "cmdline", get_cmdline, GROUP_NAME, .aspect = PROFILE_CMDLINE },
	{ "host", "host", get_host, GROUP_NAME, .aspect = PROFILE_HOST },
	{ "pid", "tgid", get_pid, GROUP_NUMBER, .aspect = PROFILE_PROCESS },
	{ "tid", "tid", get_tid, GROUP_NUMBER, OP_SEPARATE_THREAD, .separate_name = "thread" },
	{ "cpu", "cpu", get_cpu, GROUP_NUMBER, OP_SEPARATE_CPU, .separate_name = "cpu" },
	{ "image", "image", get_image, GROUP_IMAGE, .aspect = PROFILE_CODE },
	{ "symbol", "symbol", get_symbol, GROUP_IMAGE, .aspect = PROFILE_CODE },
	{ "file", "file", get_file, GROUP_SOURCE, .aspect = PROFILE_CODE },
	{ "line", "file", get_line, GROUP_SOURCE, .aspect = PROFILE_CODE },
	{ 0 },
};

static const struct group_key *find_key(const char *name, struct op_buffer *others)
{
	static const struct group_key *const lists[] = { known_keys, detail_keys };

	for (size_t i = 0; i < OP_COUNT_OF(lists); i++) {
		for (const struct group_key *key = lists[i]; key->name; key++) {
			if (!strcmp(name, key->name))
				return key;
			op_buffer_printf(others, "%s%s", others->size ? ", " : "", key->name);
		}
	}
	return NULL;
}

const struct group_key *group_key_named(const char *name)
{
	OP_AUTO(op_buffer_free) struct op_buffer others = { 0 };

	return find_key(name, &others);
}

/* Derived events have latencies too. */
static bool go_together(uint32_t a, uint32_t b)
{
	return !a || !b || odb_family_of_trait(a) == odb_family_of_trait(b) ||
	       (MIN(a, b) == ODB_TRAIT_LATENCY && MAX(a, b) == ODB_TRAIT_DERIVED);
}

static int add_key(struct group_keys *keys, const char *name, struct op_error *error)
{
	OP_AUTO(op_buffer_free) struct op_buffer names = { 0 };
	const struct group_key *key = find_key(name, &names);

	if (!key)
		return op_fail(error, -EINVAL, "--by: '%s' is none of %s", name,
			       op_buffer_text(&names));
	for (size_t i = 0; i < keys->count; i++) {
		if (keys->items[i] == key)
			return op_fail(error, -EINVAL, "--by: '%s' is given twice", name);
		if (!go_together(keys->items[i]->trait, key->trait))
			return op_fail(
				error, -EINVAL,
				"--by: %s and %s are stored apart, so they do not go together",
				keys->items[i]->name, name);
	}
	if (keys->count == GROUP_MAX_KEYS)
		return op_fail(error, -EINVAL, "--by: at most %d keys at once", GROUP_MAX_KEYS);
	keys->items[keys->count++] = key;
	return 0;
}

enum odb_family group_keys_family(const struct group_keys *keys)
{
	uint32_t trait = 0;

	for (size_t i = 0; i < keys->count; i++)
		trait = MAX(trait, keys->items[i]->trait);
	return odb_family_of_trait(trait);
}

bool group_keys_have(const struct group_keys *keys, const char *name)
{
	for (size_t i = 0; i < keys->count; i++)
		if (!strcmp(keys->items[i]->name, name))
			return true;
	return false;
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
	for (size_t i = 0; i < keys->count; i++) {
		const struct group_key *key = keys->items[i];

		if (key->separate & ~profile->separate_seen)
			return op_fail(error, -ENODATA,
				       "--by=%s needs a recording with --separate=%s", key->name,
				       key->separate_name);
		if (key->aspect == PROFILE_PROCESS && profile_is_of_oprofile(profile) &&
		    !(profile->separate_seen & OP_SEPARATE_THREAD))
			return op_fail(error, -ENODATA,
				       "in OProfile's sessions, --by=%s needs a recording with "
				       "--separate=thread",
				       key->name);
		if (key->aspect & (PROFILE_CGROUP | PROFILE_CMDLINE) & ~profile->labels_seen)
			return op_fail(error, -ENODATA, "--by=%s needs %s", key->name,
				       key->aspect == PROFILE_CGROUP
					       ? PROFILE_CGROUP_NEEDS
					       : "a recording with --record-cmdline");
		if (key->aspect & PROFILE_HOST & ~profile->labels_seen)
			return op_fail(error, -ENODATA, "--by=host needs a fleet: opreport --from");
		if (key->trait && !details_have(profile, key->trait))
			return op_fail(error, -ENODATA,
				       "--by=%s needs a recording with %s; these samples have none",
				       key->name, detail_key_needs(key->trait));
	}
	if (group_keys_have(keys, "value") && !group_keys_have(keys, "field") &&
	    details_count_fields(profile) > 1)
		return op_fail(
			error, -EINVAL,
			"--by=value needs field:NAME for a single field, or --by=field,value");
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
			return strcmp(left.text ? left.text : "", right.text ? right.text : "");
		if (left.number != right.number)
			return OP_COMPARE(left.number, right.number);
	}
	return 0;
}

void groups_free(struct groups *groups)
{
	op_set_free(&groups->all);
	op_pool_free(&groups->strings);
	for (size_t i = 0; i < GROUP_MAX_KEYS; i++)
		op_map_free(&groups->derived[i]);
}

int groups_find(struct groups *groups, const struct odb_count *count, uint32_t *number)
{
	const struct odb_samples *sum = &groups->profile->sum;
	struct group_sample sample = { groups, &sum->contexts.items[count->context], count->node,
				       0 };
	struct group group = { 0 };

	for (size_t i = 0; i < groups->keys.count; i++) {
		sample.key = i;
		group.values[i].number = ODB_NONE;
		if (groups->keys.items[i]->get(&sample, &group.values[i]))
			return -ENOMEM;
	}
	return op_set_intern(&groups->all, &group, number);
}
