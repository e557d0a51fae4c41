/* Names for the frames of one profile after another. An image's symbols are read once, and again
 * only when the recorder has added to them or they have gone unused for a while. */
#pragma once

#include "libop/base/map.h"
#include "utils/profile/names.h"

struct function {
	const char *symbol;
	const char *image;
	bool is_kernel;
};

/** Set the style and zero the rest. */
struct lexicon {
	enum name_style style;
	/* Of struct volume, by the identity of an image. */
	struct op_map volumes;
	/* The profile at hand, and by its images and frames what is known so far. */
	const struct profile *profile;
	struct lexicon_image *images;
	struct function *frames;
};

void lexicon_free(struct lexicon *lexicon);

/** Go on with @profile. All earlier names are void. Returns 0 or -ENOMEM. */
int lexicon_turn_to(struct lexicon *lexicon, const struct profile *profile);

/** The function of one of the profile's frames; NULL if memory is short. */
const struct function *lexicon_frame(struct lexicon *lexicon, uint32_t frame);
