#include <inttypes.h>
#include <string.h>

#include "libop/base/cleanup.h"
#include "libop/base/clock.h"
#include "libop/base/text.h"
#include "utils/format/format.h"

/* Stacks that differ only in addresses read the same, so they are added up by name: a stack is a
 * pooled piece of text on top of another stack. */
struct stack {
	const char *text;
	uint64_t caller;
};

struct line_key {
	const char *thread;
	uint64_t stack;
};

struct line {
	char *text;
	uint64_t samples;
	uint64_t weight;
};

/* A frame's texts: its function, then those inlined into it, outermost first. */
struct span {
	uint32_t first;
	uint32_t count;
};

struct folder {
	const struct odb_samples *sum;
	struct namer *namer;
	struct op_pool pieces;
	struct op_buffer scratch;
	bool shows_inlined;
	op_source_frames calls;
	/* By frame, once it has been needed. */
	struct span *frame_texts;
	OP_ARRAY(const char *) texts;
	/* By node: one more than its stack's number, once it has been needed. */
	uint32_t *node_stacks;
	OP_SET(struct stack) stacks;
	/* Numbered alike. */
	OP_SET(struct line_key) keys;
	OP_ARRAY(struct line) lines;
	OP_ARRAY(uint32_t) path;
};

static void folder_free(struct folder *folder)
{
	op_pool_free(&folder->pieces);
	op_buffer_free(&folder->scratch);
	op_array_free(&folder->calls);
	free(folder->frame_texts);
	op_array_free(&folder->texts);
	free(folder->node_stacks);
	op_set_free(&folder->stacks);
	op_set_free(&folder->keys);
	OP_FOR_EACH (line, &folder->lines)
		free(line->text);
	op_array_free(&folder->lines);
	op_array_free(&folder->path);
}

static const char *piece(struct folder *folder, const char *name, const char *suffix)
{
	folder->scratch.size = 0;
	op_text_add(&folder->scratch, name, OP_TEXT_FOLDED);
	op_buffer_add(&folder->scratch, suffix, strlen(suffix));
	return folder->scratch.failed
		       ? NULL
		       : op_pool_intern(&folder->pieces, op_buffer_text(&folder->scratch));
}

static int add_text(struct folder *folder, const char *name, uint32_t image)
{
	const char *text = piece(
		folder, name, odb_image_is_kernel(&folder->sum->images.items[image]) ? "_[k]" : "");

	return text && op_array_push(&folder->texts, text) ? 0 : -ENOMEM;
}

static int find_texts(struct folder *folder, uint32_t frame)
{
	const struct frame_name *name = namer_frame(folder->namer, frame);
	size_t first = folder->texts.count;

	if (!name || add_text(folder, name->symbol, name->image) ||
	    (folder->shows_inlined && namer_calls(folder->namer, &name->place, &folder->calls)))
		return -ENOMEM;
	/* The last of the calls is the function itself. */
	for (size_t left = folder->calls.count; left > 1; left--) {
		const char *inlined = folder->calls.items[left - 2].function;

		if (inlined && add_text(folder, inlined, name->image))
			return -ENOMEM;
	}
	folder->frame_texts[frame] =
		(struct span){ (uint32_t)first, (uint32_t)(folder->texts.count - first) };
	return 0;
}

/* Replace *number by that of the stack with @frame on top of it. */
static int push_frame(struct folder *folder, uint32_t frame, uint32_t *number)
{
	const struct span *span = &folder->frame_texts[frame];

	if (!span->count && find_texts(folder, frame))
		return -ENOMEM;
	for (uint32_t i = 0; i < span->count; i++) {
		struct stack stack = { folder->texts.items[span->first + i], *number };

		if (op_set_intern(&folder->stacks, &stack, number))
			return -ENOMEM;
	}
	return 0;
}

static int find_stack(struct folder *folder, uint32_t node, uint32_t *ret)
{
	const struct odb_node *nodes = folder->sum->nodes.items;

	for (; node != ODB_NONE && !folder->node_stacks[node]; node = nodes[node].caller)
		if (!op_array_push(&folder->path, node))
			return -ENOMEM;
	*ret = node == ODB_NONE ? ODB_NONE : folder->node_stacks[node] - 1;
	while (folder->path.count) {
		node = folder->path.items[--folder->path.count];
		if (push_frame(folder, nodes[node].frame, ret))
			return -ENOMEM;
		folder->node_stacks[node] = *ret + 1;
	}
	return 0;
}

static char *line_text(struct folder *folder, struct line_key key)
{
	const struct stack *stacks = folder->stacks.items;

	for (uint64_t stack = key.stack; stack != ODB_NONE; stack = stacks[stack].caller)
		if (!op_array_push(&folder->path, (uint32_t)stack))
			return NULL;
	folder->scratch.size = 0;
	op_buffer_add(&folder->scratch, key.thread, strlen(key.thread));
	while (folder->path.count) {
		const char *text = stacks[folder->path.items[--folder->path.count]].text;

		op_buffer_add(&folder->scratch, ";", 1);
		op_buffer_add(&folder->scratch, text, strlen(text));
	}
	return folder->scratch.failed ? NULL : strdup(op_buffer_text(&folder->scratch));
}

static int add_count(struct folder *folder, const char *thread, const struct odb_count *count)
{
	uint32_t stack;
	uint32_t number;

	if (!thread || find_stack(folder, count->node, &stack))
		return -ENOMEM;

	struct line_key key = { thread, stack };

	if (op_set_intern(&folder->keys, &key, &number))
		return -ENOMEM;
	if (number == folder->lines.count && !op_array_push(&folder->lines, (struct line){ 0 }))
		return -ENOMEM;

	struct line *line = &folder->lines.items[number];

	if (!line->text)
		line->text = line_text(folder, key);
	line->samples += count->samples;
	line->weight += count->weight;
	return line->text ? 0 : -ENOMEM;
}

static int by_text(const void *a, const void *b)
{
	return strcmp(((const struct line *)a)->text, ((const struct line *)b)->text);
}

/* A roll-up may have folded a thread into its application. */
static const char *thread_name(const struct odb_samples *sum, uint32_t context)
{
	const struct odb_context *who = &sum->contexts.items[context];

	return who->tgid == ODB_NONE && !who->comm[0]
		       ? op_base_name(sum->images.items[who->application].name)
		       : who->comm;
}

int format_folded(FILE *out, const struct profile *profile, struct namer *namer,
		  const struct format_options *options)
{
	const struct odb_samples *sum = &profile->sum;
	const odb_counts *counts = &sum->counters.items[0].counts[ODB_STACKS];
	double least_weight =
		options->report.threshold / 100 * (double)profile->events.items[0].weight;
	bool is_wait = sum->counters.items[0].event.flags & ODB_EVENT_IS_WAIT;
	const char *thread = NULL;
	OP_AUTO(folder_free)
	struct folder folder = {
		.sum = sum,
		.namer = namer,
		.shows_inlined =
			sum->counters.items[0].event.depth && !profile->query.without_inlined,
		.frame_texts = calloc(sum->frames.count + 1, sizeof(struct span)),
		.node_stacks = calloc(sum->nodes.count + 1, sizeof(uint32_t)),
	};

	if (!folder.frame_texts || !folder.node_stacks)
		return -ENOMEM;
	OP_FOR_EACH (count, counts) {
		if (count == counts->items || count->context != count[-1].context)
			thread = piece(&folder, thread_name(sum, count->context), "");
		if (add_count(&folder, thread, count))
			return -ENOMEM;
	}
	op_array_sort(&folder.lines, by_text);
	OP_FOR_EACH (line, &folder.lines)
		if ((double)line->weight >= least_weight)
			fprintf(out, "%s %" PRIu64 "\n", line->text,
				is_wait ? (line->weight + OP_MICROSECOND / 2) / OP_MICROSECOND
					: line->samples);
	return 0;
}
