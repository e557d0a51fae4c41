/* Frames that were named on the machine that recorded them. In an image from a fleet, a frame's
 * offset is its position in such a list. */
#pragma once

#include "libdb/odb_samples.h"
#include "libop/base/cursor.h"
#include "libop/base/map.h"

/** These are stored in the fleet's tables. */
enum named_flags {
	/* The symbol is no function's, but stands in for one: FILE+0xOFFSET. */
	NAMED_STANDS_IN = 1,
	/* The next four are as in struct code_place. */
	NAMED_IN_BARE_IMAGE = 2,
	NAMED_IN_BINARY = 4,
	NAMED_ONLY_FUNCTION = 8,
	NAMED_FOLDED = 16,
	/* Its span was ODB_ANYWHERE. */
	NAMED_ANYWHERE = 32,
};

struct named_frame {
	uint64_t id;
	const char *image;
	/* Not demangled. */
	const char *symbol;
	/* The functions that were inlined there, innermost first, each with a NUL. */
	struct op_cursor inlined;
	uint32_t image_kind;
	uint32_t flags;
	/* In an image of the kind ODB_IMAGE_CUT. */
	uint32_t cause;
	/* Its position in the list. */
	uint32_t number;
};

/** All zeros is empty. */
struct named_frames {
	OP_ARRAY(struct named_frame *) all;
	struct op_map by_id;
};

void named_frames_free(struct named_frames *frames);

/** The list's frame with the id of @frame, which is copied if it is new. NULL if memory is short.
 */
const struct named_frame *named_frames_add(struct named_frames *frames, struct named_frame frame);

/* These two find or add a value, and return 0 or -ENOMEM. */
int named_image_in(struct odb_samples *samples, const char *name, uint32_t kind, uint32_t *ret);
int named_frame_in(struct odb_samples *samples, const struct named_frame *frame, uint32_t *ret);

struct code_place;

/** As code_find(). */
void named_frames_find(const struct named_frames *frames, const struct odb_frame *frame,
		       struct code_place *ret);
