#include "utils/profile/named.h"

#include "utils/profile/code.h"

void named_frames_free(struct named_frames *frames)
{
	OP_FOR_EACH (frame, &frames->all)
		free(*frame);
	op_array_free(&frames->all);
	op_map_free(&frames->by_id);
	*frames = (struct named_frames){ 0 };
}

const struct named_frame *named_frames_add(struct named_frames *frames, struct named_frame frame)
{
	struct named_frame *copy = op_map_get(&frames->by_id, frame.id);

	if (copy)
		return copy;
	copy = malloc(sizeof(*copy) + strlen(frame.image) + strlen(frame.symbol) + 2 +
		      frame.inlined.left);
	if (!copy || !op_array_push(&frames->all, copy)) {
		free(copy);
		return NULL;
	}

	char *image = (char *)(copy + 1);
	char *symbol = stpcpy(image, frame.image) + 1;
	char *inlined = stpcpy(symbol, frame.symbol) + 1;

	if (frame.inlined.left)
		memcpy(inlined, frame.inlined.next, frame.inlined.left);
	*copy = frame;
	copy->image = image;
	copy->symbol = symbol;
	copy->inlined = op_cursor_over(inlined, frame.inlined.left);
	copy->number = (uint32_t)frames->all.count - 1;
	return op_map_put(&frames->by_id, frame.id, copy) ? NULL : copy;
}

int named_image_in(struct odb_samples *samples, const char *name, uint32_t kind, uint32_t *ret)
{
	/* The offset of a cut is its cause, here as everywhere. */
	struct odb_image image = { name, .kind = kind,
				   .origin = kind == ODB_IMAGE_CUT ? ODB_FROM_OPSIGHT
								   : ODB_FROM_FLEET };

	return odb_samples_image(samples, image, ret);
}

int named_frame_in(struct odb_samples *samples, const struct named_frame *frame, uint32_t *ret)
{
	struct odb_frame place = { .offset = frame->image_kind == ODB_IMAGE_CUT ? frame->cause
										: frame->number };

	if (named_image_in(samples, frame->image, frame->image_kind, &place.image))
		return -ENOMEM;
	if (frame->flags & NAMED_ANYWHERE)
		place = odb_anywhere_in(place.image);
	return op_set_intern(&samples->frames, &place, ret);
}

void named_frames_find(const struct named_frames *frames, const struct odb_frame *frame,
		       struct code_place *ret)
{
	const struct named_frame *named = frame->span ? NULL : frames->all.items[frame->offset];

	if (!named || (named->flags & NAMED_FOLDED)) {
		*ret = (struct code_place){ .precision = CODE_FOLDED };
		return;
	}
	*ret = (struct code_place){
		.precision = named->flags & NAMED_ONLY_FUNCTION ? CODE_FUNCTION : CODE_EXACT,
		.function = named->flags & NAMED_STANDS_IN ? NULL : named->symbol,
		.is_in_bare_image = named->flags & NAMED_IN_BARE_IMAGE,
		.is_in_binary = named->flags & NAMED_IN_BINARY,
		.named = named,
	};
}
