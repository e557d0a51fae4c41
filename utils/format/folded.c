#include <inttypes.h>
#include <string.h>

#include "libop/base/cleanup.h"
#include "libop/base/clock.h"
#include "libop/base/text.h"
#include "utils/format/format.h"
#include "utils/profile/stacks.h"

struct line_key {
	const char *thread;
	uint64_t stack;
};

struct line {
	char *text;
	struct amount amount;
};

struct folder {
	struct stacks stacks;
	struct op_pool pieces;
	struct op_buffer scratch;
	/* By function. */
	OP_ARRAY(const char *) texts;
	/* Numbered alike. */
	OP_SET(struct line_key) keys;
	OP_ARRAY(struct line) lines;
	OP_ARRAY(const char *) path;
};

static void folder_free(struct folder *folder)
{
	stacks_free(&folder->stacks);
	op_pool_free(&folder->pieces);
	op_buffer_free(&folder->scratch);
	op_array_free(&folder->texts);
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

static int add_new_texts(struct folder *folder)
{
	while (folder->texts.count < folder->stacks.functions.count) {
		const struct stack_function *function =
			&folder->stacks.functions.items[folder->texts.count];
		const char *text =
			piece(folder, function->symbol, function->is_kernel ? "_[k]" : "");

		if (!text || !op_array_push(&folder->texts, text))
			return -ENOMEM;
	}
	return 0;
}

static char *line_text(struct folder *folder, struct line_key key)
{
	const struct stack *stacks = folder->stacks.all.items;

	for (uint64_t stack = key.stack; stack != ODB_NONE; stack = stacks[stack].caller)
		if (!op_array_push(&folder->path, folder->texts.items[stacks[stack].function]))
			return NULL;
	folder->scratch.size = 0;
	op_buffer_add(&folder->scratch, key.thread, strlen(key.thread));
	while (folder->path.count) {
		const char *text = folder->path.items[--folder->path.count];

		op_buffer_add(&folder->scratch, ";", 1);
		op_buffer_add(&folder->scratch, text, strlen(text));
	}
	return folder->scratch.failed ? NULL : strdup(op_buffer_text(&folder->scratch));
}

static int add_count(struct folder *folder, const char *thread, const struct odb_count *count)
{
	uint32_t stack;
	uint32_t number;

	if (!thread || stacks_find(&folder->stacks, count->node, &stack) || add_new_texts(folder))
		return -ENOMEM;

	struct line_key key = { thread, stack };

	if (op_set_intern(&folder->keys, &key, &number))
		return -ENOMEM;
	if (number == folder->lines.count && !op_array_push(&folder->lines, (struct line){ 0 }))
		return -ENOMEM;

	struct line *line = &folder->lines.items[number];

	if (!line->text)
		line->text = line_text(folder, key);
	amount_add(&line->amount, amount_of(count));
	return line->text ? 0 : -ENOMEM;
}

static int by_text(const void *a, const void *b)
{
	return strcmp(((const struct line *)a)->text, ((const struct line *)b)->text);
}

/* Functions of one name in two images read the same, so their lines are added up. */
static void print_lines(FILE *out, const struct folder *folder, double least_weight, bool is_wait)
{
	const struct line *lines = folder->lines.items;
	struct amount sum = { 0 };

	for (size_t i = 0; i < folder->lines.count; i++) {
		amount_add(&sum, lines[i].amount);
		if (i + 1 < folder->lines.count && !by_text(&lines[i], &lines[i + 1]))
			continue;
		if ((double)sum.weight >= least_weight)
			fprintf(out, "%s %" PRIu64 "\n", lines[i].text,
				is_wait ? (sum.weight + OP_MICROSECOND / 2) / OP_MICROSECOND
					: sum.samples);
		sum = (struct amount){ 0 };
	}
}

int format_folded(FILE *out, const struct profile *profile, struct namer *namer,
		  const struct format_options *options)
{
	const odb_counts *counts = &profile->sum.counters.items[0].counts[ODB_STACKS];
	const char *thread = NULL;
	OP_AUTO(folder_free) struct folder folder = { .stacks = stacks_of(profile, namer) };

	OP_FOR_EACH (count, counts) {
		if (count == counts->items || count->context != count[-1].context)
			thread = piece(&folder, stacks_thread_name(profile, count->context), "");
		if (add_count(&folder, thread, count))
			return -ENOMEM;
	}
	op_array_sort(&folder.lines, by_text);
	print_lines(out, &folder,
		    options->report.threshold / 100 * (double)profile->events.items[0].weight,
		    profile_is_wait(profile, 0));
	return 0;
}
