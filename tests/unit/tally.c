#include "tests/unit/tally.h"

void tally_free(struct tally *tally)
{
	OP_FOR_EACH (line, &tally->lines)
		free(line->key);
	op_array_free(&tally->lines);
}

void tally_add(struct tally *tally, const char *key, uint64_t samples, uint64_t weight)
{
	struct tally_line line = { strdup(key), samples, weight };

	require(line.key && op_array_push(&tally->lines, line));
}

static const char *image_name(const struct odb_samples *samples, uint32_t image)
{
	require(image < samples->images.count);
	return samples->images.items[image].name;
}

static void add_context(struct op_buffer *key, const struct odb_samples *samples, uint32_t number,
			bool shows_start_time)
{
	require(number < samples->contexts.count);

	const struct odb_context *context = &samples->contexts.items[number];

	op_buffer_printf(key, "%u", context->tgid);
	if (shows_start_time)
		op_buffer_printf(key, "~%" PRIu64, context->start_time);
	if (context->tid != ODB_NONE)
		op_buffer_printf(key, "/%u", context->tid);
	if (context->cpu != ODB_NONE)
		op_buffer_printf(key, "@%u", context->cpu);
	require(memchr(context->comm, '\0', sizeof(context->comm)));
	op_buffer_printf(key, " %s %s ", context->comm, image_name(samples, context->application));
	require(context->labels <= samples->labels.count);
	if (context->labels)
		op_buffer_printf(key, "{%s|%s} ", odb_labels_of(samples, context).cgroup,
				 odb_labels_of(samples, context).cmdline);
}

static void add_stack(struct op_buffer *key, const struct odb_samples *samples, uint32_t number)
{
	const struct odb_frame *frames[64];
	size_t depth = 0;

	require(number != ODB_NONE);
	for (size_t limit = samples->nodes.count; number != ODB_NONE;) {
		require(number < limit && depth < OP_COUNT_OF(frames));
		require(samples->nodes.items[number].frame < samples->frames.count);
		frames[depth++] = odb_samples_leaf(samples, number);
		limit = number;
		number = samples->nodes.items[number].caller;
	}
	while (depth--) {
		op_buffer_printf(key, "%s+", image_name(samples, frames[depth]->image));
		if (frames[depth]->span == ODB_ANYWHERE)
			op_buffer_printf(key, "*%s", depth ? ";" : "");
		else
			op_buffer_printf(key, "%" PRIx64 "%s", frames[depth]->offset,
					 depth ? ";" : "");
	}
}

void tally_samples(struct tally *tally, const struct odb_samples *samples)
{
	OP_AUTO(op_buffer_free) struct op_buffer key = { 0 };

	tally->slices++;
	for (size_t number = 0; number < samples->counters.count; number++) {
		const struct odb_counter *counter = &samples->counters.items[number];

		odb_stats_add(&tally->stats, &counter->stats);
		for (int kind = 0; kind < ODB_COUNTS_KINDS; kind++) {
			OP_FOR_EACH (count, &counter->counts[kind]) {
				key.size = 0;
				if (number)
					op_buffer_printf(&key, "#%zu ", number);
				if (kind == ODB_ARCS)
					op_buffer_printf(&key, "arc ");
				add_context(&key, samples, count->context,
					    tally->shows_start_times);
				add_stack(&key, samples, count->node);
				tally_add(tally, op_buffer_text(&key), count->samples,
					  count->weight);
			}
		}
	}
}

static int take_slice(void *tally, const struct odb_samples *samples)
{
	tally_samples(tally, samples);
	return 0;
}

void tally_session(struct tally *tally, const char *path, struct op_warner warner)
{
	OP_AUTO(op_closep) int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	require_ok(odb_session_read(&(struct odb_session){ fd, path, warner }, take_slice, tally));
}

uint64_t tally_of(const struct tally *tally, const char *key)
{
	uint64_t samples = 0;

	OP_FOR_EACH (line, &tally->lines)
		if (!strcmp(line->key, key))
			samples += line->samples;
	return samples;
}

static int by_key(const void *a, const void *b)
{
	return strcmp(((const struct tally_line *)a)->key, ((const struct tally_line *)b)->key);
}

static void add_up_equal_keys(struct tally *tally)
{
	struct tally_line *lines = tally->lines.items;
	size_t kept = 0;

	op_array_sort(&tally->lines, by_key);
	for (size_t i = 0; i < tally->lines.count; i++) {
		if (kept && !by_key(&lines[kept - 1], &lines[i])) {
			lines[kept - 1].samples += lines[i].samples;
			lines[kept - 1].weight += lines[i].weight;
			free(lines[i].key);
		} else {
			lines[kept++] = lines[i];
		}
	}
	tally->lines.count = kept;
}

void assert_same_tally(struct tally *found, struct tally *expected)
{
	const struct tally_line none = { .key = "nothing" };

	add_up_equal_keys(found);
	add_up_equal_keys(expected);
	for (size_t i = 0; i < found->lines.count || i < expected->lines.count; i++) {
		struct tally_line a = i < found->lines.count ? found->lines.items[i] : none;
		struct tally_line b = i < expected->lines.count ? expected->lines.items[i] : none;

		if (by_key(&a, &b) || a.samples != b.samples || a.weight != b.weight)
			ck_abort_msg("found '%s' %" PRIu64 " times with weight %" PRIu64
				     ", expected '%s' %" PRIu64 " times with weight %" PRIu64,
				     a.key, a.samples, a.weight, b.key, b.samples, b.weight);
	}
}
