/* Names for a profile's images and frames. A frame is named only from the very file that ran, or
 * from the symbols saved for its boot. Symbols are read when they are first needed.
 *
 * Equal strings from one namer are the same pointer, and live as long as it does. */
#pragma once

#include "utils/profile/profile.h"

struct frame_name {
	/* A function, or else "FILE+0xOFFSET" with the start of the function where that is known.
	 */
	const char *symbol;
	bool is_function;
	/* Nothing at all is known of its image's functions. */
	bool is_in_bare_image;
	/* Where the symbol starts: in the image, and as a link-time or kernel address. */
	uint64_t symbol_offset;
	uint64_t symbol_address;
	uint64_t address;
};

struct namer;

/** @profile is finished, and outlives the namer. */
int namer_create(const struct profile *profile, bool demangles, struct op_warner warner,
		 struct namer **ret);
void namer_destroy(struct namer *namer);

/** As profile_image_name(). */
const char *namer_image(const struct namer *namer, uint32_t image);

/** The name of the frame with this number; NULL if memory is short. */
const struct frame_name *namer_frame(struct namer *namer, uint32_t number);

/** Tell of the images whose samples stayed unnamed in numbers that matter, and why. */
void namer_explain(const struct namer *namer);
