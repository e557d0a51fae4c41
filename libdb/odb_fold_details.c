/* The part of folding that blurs rare details until they add up, and drops them if they do not. */
#include "libdb/odb_details.h"
#include "libdb/odb_fold.h"
#include "libdb/odb_ranking.h"

enum step {
	/* The code becomes its function, an address its mapping, and a field any value. */
	BLUR_VALUES,
	/* Code becomes its image, and a latency its power of two. */
	BLUR_CODE,
	DROP,
	STEPS,
};

/* The middle of the values that agree with @value in so many leading bits. */
static uint64_t keep_bits(uint64_t value, unsigned bits)
{
	unsigned shift = value >> bits ? 64 - (unsigned)__builtin_clzll(value) - bits : 0;

	return shift ? (value >> shift << 1 | 1) << (shift - 1) : value;
}

static struct odb_frame blur_frame(const struct odb_samples *samples, struct odb_frame frame,
				   enum step step)
{
	const struct odb_image *image = &samples->images.items[frame.image];

	if (image->kind == ODB_TRAIT_LATENCY)
		frame.offset = keep_bits(frame.offset, step == BLUR_VALUES ? 3 : 1);
	else if (image->kind == ODB_TRAIT_ADDRESS || image->kind == ODB_TRAIT_FIELD ||
		 (step == BLUR_CODE && !odb_image_is_trait(image)))
		frame = odb_anywhere_in(frame.image);
	return frame;
}

static int blur(struct odb_samples *samples, const uint32_t *functions, enum step step,
		uint32_t *detail)
{
	struct odb_frame frames[ODB_LONGEST_DETAIL];
	size_t count = 0;

	for (uint32_t node = *detail; node != ODB_NONE && count < ODB_LONGEST_DETAIL;
	     node = samples->nodes.items[node].caller) {
		uint32_t frame = samples->nodes.items[node].frame;
		bool is_address = odb_node_image(samples, node)->kind == ODB_TRAIT_ADDRESS;

		if (!count && step == BLUR_VALUES)
			frame = functions[frame];
		frames[count++] = blur_frame(samples, samples->frames.items[frame], step);
		/* The variable goes with its address. */
		if (is_address && odb_trait_place(samples, node) != ODB_NONE)
			node = odb_trait_place(samples, node);
	}
	for (*detail = ODB_NONE; count--;)
		if (odb_samples_node(samples, *detail, frames[count], detail))
			return -ENOMEM;
	return 0;
}

int odb_fold_details(struct odb_samples *samples, odb_counts *details, const uint32_t *functions,
		     size_t rows)
{
	for (enum step step = 0; step < STEPS && details->count > rows; step++) {
		struct odb_ranking ranking = { 0 };
		size_t kept = 0;

		/* By samples, since the weights of different families do not compare. */
		OP_FOR_EACH (count, details)
			ranking.counts[odb_rank_of(count->samples)]++;

		/* Blurred rows need room too. */
		size_t least = odb_lowest_rank(&ranking, step == DROP ? rows : rows / 2);

		OP_FOR_EACH (count, details) {
			bool is_rare = odb_rank_of(count->samples) < least;

			if (is_rare && step == DROP)
				continue;
			if (is_rare && blur(samples, functions, step, &count->node))
				return -ENOMEM;
			details->items[kept++] = *count;
		}
		details->count = kept;
		if (odb_counts_compact(samples, details))
			return -ENOMEM;
	}
	return 0;
}
