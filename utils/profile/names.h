/* Names for a profile's images and frames. A frame is named only from the very file that ran, or
 * from the symbols saved for its boot. Symbols are read when they are first needed.
 *
 * Equal strings from one namer are the same pointer, and live as long as it does. */
#pragma once

#include "utils/profile/code.h"

enum name_style {
	NAMES_MANGLED,
	NAMES_FULL,
	/* Templates of the standard library as people write them. */
	NAMES_SHORT,
	/* Without return type and parameters. */
	NAMES_BRIEF,
};

/** What samples go by that are only known to be somewhere in their image. */
#define NAMES_FOLDED "[folded]"

struct frame_name {
	/* A function, or else "FILE+0xOFFSET" with the start of the function where that is known.
	 */
	const char *symbol;
	uint32_t image;
	struct code_place place;
};

/** Another place in the same function. */
static inline struct code_place place_at(const struct code_place *place, uint64_t address)
{
	struct code_place other = *place;

	other.address = address;
	other.binary_offset += address - place->address;
	return other;
}

struct namer;

/** @profile is finished, and outlives the namer. */
int namer_create(const struct profile *profile, enum name_style style, struct op_warner warner,
		 struct namer **ret);
void namer_destroy(struct namer *namer);

/** As profile_image_name(). */
const char *namer_image(const struct namer *namer, uint32_t image);

/** The code of an image, one of whose frames has been named. */
const struct code *namer_code(const struct namer *namer, uint32_t image);

/** The name of the frame with this number; NULL if memory is short. */
const struct frame_name *namer_frame(struct namer *namer, uint32_t number);

/** The same for any @frame of the profile's images, if its query needs all symbols. Fills @name. */
const struct frame_name *namer_look_up(struct namer *namer, const struct odb_frame *frame,
				       struct frame_name *name);

/** As namer_frame() if the frame has been named, else NULL. */
const struct frame_name *namer_known_frame(const struct namer *namer, uint32_t number);

/** What a row of symbols calls the frame: an image without symbols goes by its own name. */
const char *namer_row_symbol(const struct namer *namer, const struct frame_name *name);

/** The name of a function of the image's binary; NULL if memory is short. */
const char *namer_function(struct namer *namer, uint32_t image, const struct op_function *function);

/** As op_binary_variable(), for the frame with this number. */
int namer_variable(struct namer *namer, uint32_t number, const char **name);

/* The rest read debug information, which is slow. They return 0 or -ENOMEM. */

/** The file and line of a place; the file is NULL if they are not known. */
int namer_line(struct namer *namer, const struct code_place *place, struct op_source_frame *ret);

/** The same for the start of the place's function, whatever was inlined there. */
int namer_function_line(struct namer *namer, const struct code_place *place,
			struct op_source_frame *ret);

/** Replace @calls with the functions that are running at a place, as op_binary_source() does. */
int namer_calls(struct namer *namer, const struct code_place *place, op_source_frames *calls);
