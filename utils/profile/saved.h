/* The functions that the recorder saved for an image: a kernel's, a module's, or a shed file's. */
#pragma once

#include "libdb/odb_symbols.h"
#include "libop/symbols/binary.h"
#include "utils/profile/profile.h"

/** All zeros has none. */
struct saved {
	/* Only those that have frames in the profile, unless its query needs all. */
	odb_runs runs;
	struct op_pool names;
	bool has_functions;
	/* As from odb_symbols_read(). */
	struct op_buffer extra;
};

void saved_free(struct saved *saved);

/** Fill the empty @saved for the image with this @number; after an error it is empty still. */
int saved_load(struct saved *saved, const struct profile *profile, uint32_t number,
	       struct op_error *error);

/** As op_binary_run(), for the offset of one of the profile's frames. *end is set only on success.
 */
int saved_find(const struct saved *saved, uint64_t offset, struct op_function *ret, uint64_t *end);
