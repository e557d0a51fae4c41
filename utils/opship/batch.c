#include "utils/opship/batch.h"

#include <fcntl.h>
#include <xxhash.h>

#include "libop/base/cleanup.h"
#include "utils/profile/names.h"

void batch_free(struct batch *batch)
{
	OP_FOR_EACH (slice, &batch->slices) {
		odb_samples_free(&slice->samples);
		op_array_free(&slice->names);
	}
	op_array_free(&batch->slices);
	named_frames_free(&batch->names);
}

/* Clones of a running machine agree even in their boot and their numbers, but not in their samples.
 */
static uint64_t id_of(const struct odb_samples *slice)
{
	uint64_t id = XXH3_64bits(&slice->info, sizeof(slice->info));

	OP_FOR_EACH (counter, &slice->counters) {
		const odb_counts *counts = &counter->counts[ODB_STACKS];

		id = XXH3_64bits_withSeed(counts->items, counts->count * sizeof(*counts->items),
					  id);
	}
	return id;
}

struct work {
	struct batch *batch;
	bool without_inlined;
	/* It has the images and frames of all the slices, so that each file is read once. */
	struct profile places;
	struct spec everything;
	struct namer *namer;
	/* By the frames there; NULL until they are needed. */
	const struct named_frame **named;
	op_source_frames calls;
	struct op_buffer text;
};

static void work_free(struct work *work)
{
	namer_destroy(work->namer);
	profile_free(&work->places);
	free(work->named);
	op_array_free(&work->calls);
	op_buffer_free(&work->text);
}

/* Find or add one of the slice's frames among the places. */
static int find_place(struct work *work, const struct odb_samples *slice, struct odb_frame frame,
		      uint32_t *ret)
{
	struct odb_samples *places = &work->places.sum;

	return odb_samples_image(places, slice->images.items[frame.image], &frame.image)
		       ? -ENOMEM
		       : op_set_intern(&places->frames, &frame, ret);
}

static int gather_places(struct work *work, const struct odb_samples *slice)
{
	uint32_t number;

	OP_FOR_EACH (image, &slice->images)
		if (odb_samples_image(&work->places.sum, *image, &number))
			return -ENOMEM;
	OP_FOR_EACH (frame, &slice->frames)
		if (find_place(work, slice, *frame, &number))
			return -ENOMEM;
	return 0;
}

/* What anonymous code is called depends on more than its image. */
static const char *image_name(const struct work *work, uint32_t number)
{
	const struct odb_image *image = &work->places.sum.images.items[number];

	return image->kind == ODB_IMAGE_ANON ? namer_image(work->namer, number) : image->name;
}

static uint32_t flags_of(const struct code_place *place, const struct odb_frame *frame)
{
	return (place->function ? 0U : NAMED_STANDS_IN) |
	       (place->is_in_bare_image ? NAMED_IN_BARE_IMAGE : 0U) |
	       (place->is_in_binary ? NAMED_IN_BINARY : 0U) |
	       (place->precision == CODE_FUNCTION ? NAMED_ONLY_FUNCTION : 0U) |
	       (place->precision == CODE_FOLDED ? NAMED_FOLDED : 0U) |
	       (frame->span == ODB_ANYWHERE ? NAMED_ANYWHERE : 0U);
}

static const struct named_frame *name_place(struct work *work, uint32_t number)
{
	const struct odb_frame *frame = &work->places.sum.frames.items[number];
	const struct frame_name *name = namer_frame(work->namer, number);
	struct op_buffer *text = &work->text;

	if (!name || (!work->without_inlined && code_calls(&name->place, &work->calls)))
		return NULL;

	struct named_frame named = { .image = image_name(work, frame->image),
				     .symbol = name->symbol,
				     .image_kind = work->places.sum.images.items[frame->image].kind,
				     .flags = flags_of(&name->place, frame) };

	if (named.image_kind == ODB_IMAGE_CUT)
		named.cause = (uint32_t)frame->offset;
	text->size = 0;
	op_buffer_add(text, (uint32_t[]){ named.image_kind, named.flags, named.cause },
		      3 * sizeof(uint32_t));
	op_buffer_add_string(text, named.image);
	op_buffer_add_string(text, named.symbol);

	size_t start = text->size;

	/* The last of the calls is the function itself. */
	for (size_t i = 0; i + 1 < work->calls.count; i++)
		if (work->calls.items[i].function)
			op_buffer_add_string(text, work->calls.items[i].function);
	if (text->failed)
		return NULL;
	named.inlined = op_cursor_over(text->data + start, text->size - start);
	named.id = XXH3_64bits(text->data, text->size);
	return named_frames_add(&work->batch->names, named);
}

/* One slice on its way to names. The tables give the new number for each of its own. */
struct rewrite {
	struct work *work;
	struct batch_slice *slice;
	const struct odb_samples *from;
	struct odb_samples to;
	uint32_t *contexts;
	uint32_t *frames;
	uint32_t *nodes;
};

static void rewrite_free(struct rewrite *rewrite)
{
	odb_samples_free(&rewrite->to);
	free(rewrite->contexts);
	free(rewrite->frames);
	free(rewrite->nodes);
}

static int rewrite_context(struct rewrite *rewrite, struct odb_context who, uint32_t *ret)
{
	const struct odb_image *program = &rewrite->from->images.items[who.application];
	struct odb_labels labels = { odb_labels_of(rewrite->from, &who).cgroup, .cmdline = "" };
	uint32_t number;

	who.start_time = 0;
	if (odb_samples_image(&rewrite->work->places.sum, *program, &number) ||
	    named_image_in(&rewrite->to, image_name(rewrite->work, number), program->kind,
			   &who.application) ||
	    odb_samples_labels(&rewrite->to, labels, &who.labels))
		return -ENOMEM;
	return odb_samples_context(&rewrite->to, &who, ret);
}

static int rewrite_frame(struct rewrite *rewrite, struct odb_frame frame, uint32_t *ret)
{
	struct work *work = rewrite->work;
	uint32_t number;

	if (find_place(work, rewrite->from, frame, &number))
		return -ENOMEM;
	if (!work->named[number])
		work->named[number] = name_place(work, number);

	const struct named_frame *named = work->named[number];
	struct batch_slice *slice = rewrite->slice;

	if (!named || named_frame_in(&rewrite->to, named, ret))
		return -ENOMEM;
	return *ret < slice->names.count || op_array_push(&slice->names, named) ? 0 : -ENOMEM;
}

static int rewrite_node(struct rewrite *rewrite, struct odb_node node, uint32_t *ret)
{
	node.frame = rewrite->frames[node.frame];
	if (node.caller != ODB_NONE)
		node.caller = rewrite->nodes[node.caller];
	return odb_samples_call(&rewrite->to, node, ret);
}

static int rewrite_counts(const struct rewrite *rewrite, odb_counts *to, const odb_counts *from,
			  bool has_nodes)
{
	OP_FOR_EACH (source, from) {
		struct odb_count count = *source;

		count.context = rewrite->contexts[count.context];
		count.node = has_nodes ? rewrite->nodes[count.node] : count.node;
		if (odb_counts_add(to, count))
			return -ENOMEM;
	}
	return 0;
}

static int rewrite_counter(struct rewrite *rewrite, const struct odb_counter *from)
{
	if (!op_array_push(&rewrite->to.counters,
			   (struct odb_counter){ from->event, .stats = from->stats }))
		return -ENOMEM;

	struct odb_counter *to = &rewrite->to.counters.items[rewrite->to.counters.count - 1];

	if (rewrite_counts(rewrite, &to->counts[ODB_STACKS], &from->counts[ODB_STACKS], true) ||
	    rewrite_counts(rewrite, &to->counts[ODB_LEAVES], &from->counts[ODB_LEAVES], true))
		return -ENOMEM;
	return rewrite_counts(rewrite, &to->totals, &from->totals, false);
}

static int name_slice(struct work *work, struct batch_slice *slice)
{
	struct odb_samples *from = &slice->samples;
	OP_AUTO(rewrite_free)
	struct rewrite rewrite = {
		work,
		slice,
		from,
		.to = { .info = from->info },
		.contexts = calloc(from->contexts.count + 1, sizeof(uint32_t)),
		.frames = calloc(from->frames.count + 1, sizeof(uint32_t)),
		.nodes = calloc(from->nodes.count + 1, sizeof(uint32_t)),
	};

	if (!rewrite.contexts || !rewrite.frames || !rewrite.nodes)
		return -ENOMEM;
	slice->id = id_of(from);
	OP_FOR_EACH (end, &from->moments)
		if (!op_array_push(&rewrite.to.moments, *end))
			return -ENOMEM;
	for (size_t i = 0; i < from->contexts.count; i++)
		if (rewrite_context(&rewrite, from->contexts.items[i], &rewrite.contexts[i]))
			return -ENOMEM;
	for (size_t i = 0; i < from->frames.count; i++)
		if (rewrite_frame(&rewrite, from->frames.items[i], &rewrite.frames[i]))
			return -ENOMEM;
	for (size_t i = 0; i < from->nodes.count; i++)
		if (rewrite_node(&rewrite, from->nodes.items[i], &rewrite.nodes[i]))
			return -ENOMEM;
	OP_FOR_EACH (counter, &from->counters)
		if (rewrite_counter(&rewrite, counter))
			return -ENOMEM;
	odb_samples_free(from);
	*from = rewrite.to;
	rewrite.to = (struct odb_samples){ 0 };
	return odb_samples_compact(from);
}

int batch_name(struct batch *batch, const struct naming *naming)
{
	OP_AUTO(work_free) struct work work = { batch, .without_inlined = true };
	OP_AUTO(op_closep) int images_fd = fcntl(naming->images_fd, F_DUPFD_CLOEXEC, 0);

	work.places.query.spec = &work.everything;
	if (images_fd >= 0 && !op_array_push(&work.places.image_dirs, images_fd))
		return -ENOMEM;
	op_take_fd(&images_fd);
	OP_FOR_EACH (slice, &batch->slices) {
		OP_FOR_EACH (counter, &slice->samples.counters)
			work.without_inlined &= naming->without_inlined || !counter->event.depth;
		if (gather_places(&work, &slice->samples))
			return -ENOMEM;
	}
	work.named = calloc(work.places.sum.frames.count + 1, sizeof(struct named_frame *));
	if (!work.named || namer_create(&work.places, NAMES_MANGLED, naming->warner, &work.namer))
		return -ENOMEM;
	OP_FOR_EACH (slice, &batch->slices)
		if (name_slice(&work, slice))
			return -ENOMEM;
	return 0;
}
