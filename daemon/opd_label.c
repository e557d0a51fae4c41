#include "daemon/opd_label.h"

#include <string.h>
#include <xxhash.h>

void opd_labels_free(struct opd_labels *labels)
{
	op_map_free(&labels->by_hash);
}

static size_t head_size(const struct opd_labels *labels)
{
	return sizeof(struct opd_label) + labels->counter_count * sizeof(uint32_t);
}

struct opd_label *opd_labels_get(struct opd_labels *labels, const char *text)
{
	if (!text)
		return NULL;

	size_t size = strlen(text) + 1;
	uint64_t hash = XXH3_64bits_withSeed(text, size, labels->seed);
	struct opd_label *label = op_map_get(&labels->by_hash, hash);

	/* The second of two texts with one hash is unknown, rather than wrong. */
	if (label)
		return strcmp(label->text, text) ? NULL : opd_label_hold(label);
	label = calloc(1, head_size(labels) + size);
	if (!label || op_map_put(&labels->by_hash, hash, label)) {
		free(label);
		return NULL;
	}
	label->owner = labels;
	label->text = memcpy((char *)label + head_size(labels), text, size);
	label->serial = ++labels->last_serial;
	label->hash = hash;
	labels->bytes += head_size(labels) + size;
	return opd_label_hold(label);
}

void opd_label_release(struct opd_label *label)
{
	if (!label || --label->users)
		return;
	label->owner->bytes -= head_size(label->owner) + strlen(label->text) + 1;
	op_map_remove(&label->owner->by_hash, label->hash);
	free(label);
}

static void forget_handles(struct opd_label *label)
{
	memset(label->handles, 0, label->owner->counter_count * sizeof(*label->handles));
}

void opd_labels_forget_handles(struct opd_labels *labels)
{
	size_t position = 0;

	for (struct opd_label *label; (label = op_map_next(&labels->by_hash, &position));)
		forget_handles(label);
}

uint32_t opd_labels_handle(struct opd_label *cgroup, struct opd_label *cmdline,
			   struct odb_table *table, uint32_t counter)
{
	struct opd_label *keeper = cmdline ? cmdline : cgroup;
	uint64_t partner = cmdline && cgroup ? cgroup->serial : 0;

	if (keeper->partner != partner)
		forget_handles(keeper);
	keeper->partner = partner;
	if (!keeper->handles[counter])
		keeper->handles[counter] = odb_table_add_labels(
			table, (struct odb_labels){ cgroup ? cgroup->text : "",
						    .cmdline = cmdline ? cmdline->text : "" });
	return keeper->handles[counter];
}
