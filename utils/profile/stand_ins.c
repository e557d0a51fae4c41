#include "utils/profile/stand_ins.h"

#include <sys/param.h>

#include "libop/base/cleanup.h"

/* Two digits order 256 MiB of code in steps of 16 bytes. A frame that is out of order only misses
 * its stand-in. */
enum { IGNORED_BITS = 4, DIGIT_BITS = 12, DIGITS = 1 << DIGIT_BITS };

/* Offsets that are all in the function of a frame. */
struct run {
	uint64_t start;
	uint64_t end;
	uint32_t frame;
};

static size_t digit_of(const struct odb_frame *frame, int digit)
{
	return (frame->offset >> (IGNORED_BITS + digit * DIGIT_BITS)) % DIGITS;
}

static void sort_by_digit(const struct odb_samples *sum, int digit, const uint32_t *from,
			  uint32_t *to)
{
	uint32_t starts[DIGITS + 1] = { 0 };

	OP_FOR_EACH (frame, &sum->frames)
		starts[digit_of(frame, digit) + 1]++;
	for (size_t i = 1; i < DIGITS; i++)
		starts[i] += starts[i - 1];
	for (size_t i = 0; i < sum->frames.count; i++)
		to[starts[digit_of(&sum->frames.items[from[i]], digit)]++] = from[i];
}

static int begin_run(struct run *run, struct namer *namer, uint32_t number, uint64_t offset)
{
	const struct frame_name *name = namer_frame(namer, number);
	struct op_function function;
	uint64_t end;

	if (!name)
		return -ENOMEM;

	const struct code_place *place = &name->place;

	if (!place->binary || place->binary_offset != offset ||
	    op_binary_run(place->binary, offset, &function, &end))
		return 0;
	*run = (struct run){ offset, MIN(end, place->function_offset + place->function_size),
			     number };
	return 0;
}

uint32_t *stand_ins_find(const struct profile *profile, struct namer *namer)
{
	const struct odb_samples *sum = &profile->sum;
	OP_AUTO(op_freep) uint32_t *order = calloc(sum->frames.count + 1, sizeof(*order));
	OP_AUTO(op_freep) uint32_t *stand_ins = calloc(sum->frames.count + 1, sizeof(*stand_ins));
	OP_AUTO(op_freep) struct run *runs = calloc(sum->images.count + 1, sizeof(*runs));

	if (!order || !stand_ins || !runs)
		return NULL;
	for (uint32_t i = 0; i < sum->frames.count; i++)
		order[i] = i;
	sort_by_digit(sum, 0, order, stand_ins);
	sort_by_digit(sum, 1, stand_ins, order);
	for (size_t i = 0; i < sum->frames.count; i++) {
		const struct odb_frame *frame = &sum->frames.items[order[i]];
		struct run *run = &runs[frame->image];

		stand_ins[order[i]] = order[i];
		if (frame->span || sum->images.items[frame->image].kind != ODB_IMAGE_FILE)
			continue;
		if (frame->offset >= run->start && frame->offset < run->end)
			stand_ins[order[i]] = run->frame;
		else if (begin_run(run, namer, order[i], frame->offset))
			return NULL;
	}
	return OP_TAKE(stand_ins);
}
