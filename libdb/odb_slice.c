#include "libdb/odb_slice.h"

#include "libdb/odb_columns.h"
#include "libdb/odb_file.h"
#include "libop/base/cleanup.h"
#include "libop/base/text.h"

#define MAGIC "OPSSLICE"

enum section_type {
	SECTION_INFO,
	SECTION_COUNTER,
	SECTION_IMAGES,
	SECTION_CONTEXTS,
	SECTION_FRAMES,
	SECTION_NODES,
	SECTION_STACKS,
	SECTION_ARCS,
	SECTION_LABELS,
	SECTION_LEAVES,
	SECTION_MOMENTS,
	SECTION_TOTALS,
	SECTION_CALLS,
	SECTION_DETAILS,
	SECTION_TYPES,
};

static const enum section_type count_sections[ODB_COUNTS_KINDS] = {
	[ODB_STACKS] = SECTION_STACKS,
	[ODB_ARCS] = SECTION_ARCS,
	[ODB_LEAVES] = SECTION_LEAVES,
	[ODB_DETAILS] = SECTION_DETAILS,
};

static const struct odb_column image_columns[] = {
	ODB_COLUMN(struct odb_image, kind, ODB_PLAIN),
	ODB_COLUMN(struct odb_image, id.low, ODB_PLAIN),
	ODB_COLUMN(struct odb_image, id.high, ODB_PLAIN),
	ODB_COLUMN(struct odb_image, hash_seed, ODB_PLAIN),
	ODB_COLUMN(struct odb_image, start, ODB_PLAIN),
	ODB_COLUMN(struct odb_image, size, ODB_PLAIN),
	ODB_COLUMN(struct odb_image, tgid, ODB_PLAIN),
	{ 0 },
};

static const struct odb_column context_columns[] = {
	ODB_COLUMN(struct odb_context, application, ODB_PLAIN),
	ODB_COLUMN(struct odb_context, start_time, ODB_DELTA),
	ODB_COLUMN(struct odb_context, tgid, ODB_DELTA),
	ODB_COLUMN(struct odb_context, tid, ODB_DELTA),
	ODB_COLUMN(struct odb_context, cpu, ODB_PLAIN),
	ODB_COLUMN(struct odb_context, separate, ODB_PLAIN),
	{ 0 },
};

static const struct odb_column frame_columns[] = {
	ODB_COLUMN(struct odb_frame, image, ODB_PLAIN),
	ODB_COLUMN(struct odb_frame, offset, ODB_PLAIN),
	{ 0 },
};

/* These two follow the rest of their sections, unless they are all 0. */
static const struct odb_column label_columns[] = {
	ODB_COLUMN(struct odb_context, labels, ODB_DELTA),
	{ 0 },
};

static const struct odb_column span_columns[] = {
	ODB_COLUMN(struct odb_frame, span, ODB_PLAIN),
	{ 0 },
};

static const struct odb_column node_columns[] = {
	ODB_COLUMN(struct odb_node, caller, ODB_BACK),
	ODB_COLUMN(struct odb_node, frame, ODB_DELTA),
	{ 0 },
};

static const struct odb_column moment_columns[] = {
	{ 0, sizeof(uint64_t), ODB_DELTA },
	{ 0 },
};

static const struct odb_column count_columns[] = {
	ODB_COLUMN(struct odb_count, context, ODB_DELTA),
	ODB_COLUMN(struct odb_count, node, ODB_DELTA),
	ODB_COLUMN(struct odb_count, samples, ODB_PLAIN),
	ODB_COLUMN(struct odb_count, weight, ODB_PLAIN),
	{ 0 },
};

static const struct odb_column call_columns[] = {
	ODB_COLUMN(struct odb_call_row, context, ODB_DELTA),
	ODB_COLUMN(struct odb_call_row, node, ODB_DELTA),
	ODB_COLUMN(struct odb_call_row, bucket, ODB_DELTA),
	ODB_COLUMN(struct odb_call_row, cost.calls, ODB_PLAIN),
	ODB_COLUMN(struct odb_call_row, cost.unreturned, ODB_PLAIN),
	ODB_COLUMN(struct odb_call_row, cost.total, ODB_PLAIN),
	ODB_COLUMN(struct odb_call_row, cost.self, ODB_PLAIN),
	ODB_COLUMN(struct odb_call_row, cost.branches, ODB_PLAIN),
	ODB_COLUMN(struct odb_call_row, cost.longest, ODB_PLAIN),
	{ 0 },
};

/* The file has each weight less samples times period, which is 0 at a fixed period. */
static void add_to_weights(odb_counts *counts, uint64_t per_sample)
{
	OP_FOR_EACH (count, counts)
		count->weight += count->samples * per_sample;
}

static void add_section(struct op_buffer *file, enum section_type type, size_t counter, size_t rows,
			struct op_buffer *content)
{
	odb_file_add(file, (struct odb_section){ type, (uint32_t)counter, (uint32_t)rows },
		     content);
}

static void encode_contexts(const struct odb_samples *samples, struct op_buffer *file,
			    struct op_buffer *content)
{
	OP_FOR_EACH (labels, &samples->labels) {
		op_buffer_add_string(content, labels->cgroup);
		op_buffer_add_string(content, labels->cmdline);
	}
	if (samples->labels.count)
		add_section(file, SECTION_LABELS, 0, samples->labels.count, content);

	odb_columns_write(content, ODB_ROWS(&samples->contexts), context_columns);
	OP_FOR_EACH (context, &samples->contexts)
		op_buffer_add_string(content, context->comm);
	if (samples->labels.count)
		odb_columns_write(content, ODB_ROWS(&samples->contexts), label_columns);
	add_section(file, SECTION_CONTEXTS, 0, samples->contexts.count, content);
}

static void encode_frames(const struct odb_samples *samples, struct op_buffer *file,
			  struct op_buffer *content)
{
	bool has_spans = false;

	OP_FOR_EACH (frame, &samples->frames)
		has_spans |= frame->span;
	odb_columns_write(content, ODB_ROWS(&samples->frames), frame_columns);
	if (has_spans)
		odb_columns_write(content, ODB_ROWS(&samples->frames), span_columns);
	add_section(file, SECTION_FRAMES, 0, samples->frames.count, content);
}

static void encode_counts(odb_counts *counts, struct odb_section section, uint64_t period,
			  struct op_buffer *file, struct op_buffer *content)
{
	if (!counts->count)
		return;
	add_to_weights(counts, 0 - period);
	odb_columns_write(content, ODB_ROWS(counts), count_columns);
	add_to_weights(counts, period);
	add_section(file, section.type, section.counter, counts->count, content);
}

static void encode_counters(struct odb_samples *samples, struct op_buffer *file,
			    struct op_buffer *content)
{
	if (odb_is_rollup(samples)) {
		odb_columns_write(content, ODB_ROWS(&samples->moments), moment_columns);
		add_section(file, SECTION_MOMENTS, 0, samples->moments.count, content);
	}
	for (uint32_t i = 0; i < samples->counters.count; i++) {
		struct odb_counter *counter = &samples->counters.items[i];

		for (unsigned kind = 0; kind < ODB_COUNTS_KINDS; kind++)
			encode_counts(&counter->counts[kind],
				      (struct odb_section){ count_sections[kind], .counter = i },
				      counter->event.period, file, content);
		encode_counts(&counter->totals,
			      (struct odb_section){ SECTION_TOTALS, .counter = i },
			      counter->event.period, file, content);
		if (counter->calls.count) {
			odb_columns_write(content, ODB_ROWS(&counter->calls), call_columns);
			add_section(file, SECTION_CALLS, i, counter->calls.count, content);
		}
	}
}

int odb_slice_encode(struct odb_samples *samples, struct op_buffer *file)
{
	OP_AUTO(op_buffer_free) struct op_buffer content = { 0 };

	if (odb_samples_compact(samples))
		return -ENOMEM;
	odb_file_begin(file, MAGIC);
	op_buffer_add(&content, &samples->info, sizeof(samples->info));
	add_section(file, SECTION_INFO, 0, 1, &content);
	for (size_t i = 0; i < samples->counters.count; i++) {
		op_buffer_add(&content, &samples->counters.items[i].event,
			      sizeof(struct odb_event));
		op_buffer_add(&content, &samples->counters.items[i].stats,
			      sizeof(struct odb_stats));
		add_section(file, SECTION_COUNTER, i, 1, &content);
	}

	odb_columns_write(&content, ODB_ROWS(&samples->images), image_columns);
	OP_FOR_EACH (image, &samples->images)
		op_buffer_add_string(&content, image->name);
	add_section(file, SECTION_IMAGES, 0, samples->images.count, &content);

	encode_contexts(samples, file, &content);
	encode_frames(samples, file, &content);
	odb_columns_write(&content, ODB_ROWS(&samples->nodes), node_columns);
	add_section(file, SECTION_NODES, 0, samples->nodes.count, &content);

	encode_counters(samples, file, &content);
	return odb_file_end(file);
}

/* Fill an array from a section that may occur once. Yields 0, -ENOMEM or -EBADMSG. */
#define READ_ROWS(array, row_count, content, columns)                                              \
	((array)->count ? -EBADMSG                                                                 \
	 : !op_array_reserve(array, row_count)                                                     \
		 ? -ENOMEM                                                                         \
		 : ((array)->count = (row_count),                                                  \
		    odb_columns_read(content, ODB_ROWS(array), columns), 0))

static int decode_counter(struct odb_samples *samples, uint32_t number, struct op_cursor *content)
{
	struct odb_counter counter = { 0 };

	if (number != samples->counters.count || number >= ODB_MAX_COUNTERS)
		return -EBADMSG;
	op_cursor_copy(content, &counter.event, sizeof(counter.event));
	op_cursor_copy(content, &counter.stats, sizeof(counter.stats));
	op_text_fill(counter.event.name, sizeof(counter.event.name), counter.event.name);
	return op_array_push(&samples->counters, counter) ? 0 : -ENOMEM;
}

static int decode_images(struct odb_samples *samples, uint32_t rows, struct op_cursor *content)
{
	int err = READ_ROWS(&samples->images, rows, content, image_columns);

	if (err)
		return err;
	OP_FOR_EACH (image, &samples->images) {
		image->origin = ODB_FROM_OPSIGHT;
		image->name = op_pool_intern(&samples->names, op_cursor_string(content));
		if (!image->name)
			return -ENOMEM;
	}
	return 0;
}

static int decode_labels(struct odb_samples *samples, uint32_t rows, struct op_cursor *content)
{
	for (uint32_t row = 0; row < rows && !content->failed; row++) {
		struct odb_labels labels = { 0 };

		labels.cgroup = op_pool_intern(&samples->names, op_cursor_string(content));
		labels.cmdline = op_pool_intern(&samples->names, op_cursor_string(content));
		if (!labels.cgroup || !labels.cmdline || !op_array_push(&samples->labels, labels))
			return -ENOMEM;
	}
	return 0;
}

static int decode_contexts(struct odb_samples *samples, uint32_t rows, struct op_cursor *content)
{
	int err = READ_ROWS(&samples->contexts, rows, content, context_columns);

	if (err)
		return err;
	OP_FOR_EACH (context, &samples->contexts)
		op_text_fill(context->comm, sizeof(context->comm), op_cursor_string(content));
	if (content->left)
		odb_columns_read_more(content, ODB_ROWS(&samples->contexts), label_columns);
	OP_FOR_EACH (context, &samples->contexts)
		if (context->application >= samples->images.count ||
		    context->labels > samples->labels.count)
			return -EBADMSG;
	return 0;
}

static int decode_frames(struct odb_samples *samples, uint32_t rows, struct op_cursor *content)
{
	int err = READ_ROWS(&samples->frames, rows, content, frame_columns);

	if (!err && content->left)
		odb_columns_read_more(content, ODB_ROWS(&samples->frames), span_columns);
	OP_FOR_EACH (frame, &samples->frames)
		if (frame->image >= samples->images.count)
			return -EBADMSG;
	return err;
}

static int decode_nodes(struct odb_samples *samples, uint32_t rows, struct op_cursor *content)
{
	int err = READ_ROWS(&samples->nodes, rows, content, node_columns);

	OP_FOR_EACH (node, &samples->nodes)
		if (node->frame >= samples->frames.count)
			return -EBADMSG;
	return err;
}

static int decode_moments(struct odb_samples *samples, uint32_t rows, struct op_cursor *content)
{
	int err = READ_ROWS(&samples->moments, rows, content, moment_columns);
	uint64_t end = 0;

	OP_FOR_EACH (moment, &samples->moments) {
		if (*moment < end || *moment > samples->info.end - samples->info.start)
			return -EBADMSG;
		end = *moment;
	}
	return err;
}

static odb_counts *counts_of_section(struct odb_counter *counter, enum section_type type)
{
	for (unsigned kind = 0; kind < ODB_COUNTS_KINDS; kind++)
		if (count_sections[kind] == type)
			return &counter->counts[kind];
	return &counter->totals;
}

static int decode_counts(struct odb_samples *samples, struct odb_section section,
			 struct op_cursor *content)
{
	if (section.counter >= samples->counters.count)
		return -EBADMSG;

	struct odb_counter *counter = &samples->counters.items[section.counter];
	odb_counts *counts = counts_of_section(counter, section.type);
	size_t keys =
		section.type == SECTION_TOTALS ? samples->moments.count : samples->nodes.count;
	int err = READ_ROWS(counts, section.rows, content, count_columns);

	OP_FOR_EACH (count, counts) {
		if (count->context >= samples->contexts.count || count->node >= keys)
			return -EBADMSG;
		if (section.type == SECTION_ARCS &&
		    samples->nodes.items[count->node].caller == ODB_NONE)
			return -EBADMSG;
	}
	add_to_weights(counts, counter->event.period);
	return err;
}

static int decode_calls(struct odb_samples *samples, struct odb_section section,
			struct op_cursor *content)
{
	if (section.counter >= samples->counters.count)
		return -EBADMSG;

	odb_calls *calls = &samples->counters.items[section.counter].calls;
	int err = READ_ROWS(calls, section.rows, content, call_columns);

	OP_FOR_EACH (row, calls)
		if (row->context >= samples->contexts.count || row->node >= samples->nodes.count)
			return -EBADMSG;
	return err;
}

/* Readers subtract leaves from their stacks, which must leave no less than nothing. Both lists are
 * in the order of their contexts. */
static int check_leaves(const struct odb_samples *samples, const struct odb_counter *counter)
{
	const odb_counts *stacks = &counter->counts[ODB_STACKS];
	OP_AUTO(op_freep) struct odb_count *left = calloc(samples->images.count + 1, sizeof(*left));
	size_t next = 0;

	if (!left)
		return -ENOMEM;
	OP_FOR_EACH (leaf, &counter->counts[ODB_LEAVES]) {
		for (; next < stacks->count && stacks->items[next].context <= leaf->context;
		     next++) {
			const struct odb_count *stack = &stacks->items[next];
			const struct odb_frame *frame = odb_samples_leaf(samples, stack->node);
			struct odb_count *folded = &left[frame->image];

			if (frame->span != ODB_ANYWHERE)
				continue;
			if (folded->context != stack->context)
				*folded = (struct odb_count){ .context = stack->context };
			folded->samples += stack->samples;
			folded->weight += stack->weight;
		}

		struct odb_count *folded = &left[odb_samples_leaf(samples, leaf->node)->image];

		if (folded->context != leaf->context ||
		    __builtin_sub_overflow(folded->samples, leaf->samples, &folded->samples) ||
		    __builtin_sub_overflow(folded->weight, leaf->weight, &folded->weight))
			return -EBADMSG;
	}
	return 0;
}

static int decode_section(void *context, struct odb_section section, struct op_cursor *content)
{
	struct odb_samples *samples = context;
	struct odb_info *info = &samples->info;

	switch (section.type) {
	case SECTION_INFO:
		op_cursor_copy(content, info, sizeof(*info));
		op_text_fill(info->cpu_model, sizeof(info->cpu_model), info->cpu_model);
		return 0;
	case SECTION_COUNTER:
		return decode_counter(samples, section.counter, content);
	case SECTION_IMAGES:
		return decode_images(samples, section.rows, content);
	case SECTION_LABELS:
		return decode_labels(samples, section.rows, content);
	case SECTION_CONTEXTS:
		return decode_contexts(samples, section.rows, content);
	case SECTION_FRAMES:
		return decode_frames(samples, section.rows, content);
	case SECTION_NODES:
		return decode_nodes(samples, section.rows, content);
	case SECTION_CALLS:
		return decode_calls(samples, section, content);
	case SECTION_MOMENTS:
		return decode_moments(samples, section.rows, content);
	default:
		break;
	}

	int err = decode_counts(samples, section, content);

	return err || section.type != SECTION_LEAVES
		       ? err
		       : check_leaves(samples, &samples->counters.items[section.counter]);
}

int odb_slice_decode_part(struct op_cursor file, enum odb_extent extent,
			  struct odb_samples *samples, struct op_error *error)
{
	uint32_t types = (1U << SECTION_TYPES) - 1;

	if (extent == ODB_TOTALS_ONLY)
		types &= ~(1U << SECTION_FRAMES | 1U << SECTION_NODES | 1U << SECTION_STACKS |
			   1U << SECTION_ARCS | 1U << SECTION_LEAVES | 1U << SECTION_CALLS |
			   1U << SECTION_DETAILS);
	if (extent == ODB_STATS_ONLY)
		types = 1U << SECTION_INFO | 1U << SECTION_COUNTER | 1U << SECTION_MOMENTS;
	return odb_file_read_some(file, MAGIC, types, decode_section, samples, error);
}

int odb_slice_decode(struct op_cursor file, struct odb_samples *samples, struct op_error *error)
{
	return odb_slice_decode_part(file, ODB_WHOLE, samples, error);
}

int odb_slice_peek_images(int dir_fd, const char *name, struct odb_samples *samples,
			  struct op_error *error)
{
	return odb_file_peek(dir_fd, name, MAGIC, SECTION_IMAGES, decode_section, samples, error);
}

bool odb_slice_is_too_new(int dir_fd, const char *name)
{
	OP_AUTO(odb_samples_free) struct odb_samples samples = { 0 };
	struct op_error ignored;

	return odb_file_peek(dir_fd, name, MAGIC, SECTION_INFO, decode_section, &samples,
			     &ignored) == -ENOTSUP;
}
