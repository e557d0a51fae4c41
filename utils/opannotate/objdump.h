/* --objdump-params: those of objdump's options that have a meaning here. */
#pragma once

#include "libop/base/buffer.h"

/** All zeros is the default. */
struct objdump_options {
	/* The arguments of -M, with commas between them. */
	struct op_buffer dialect;
	bool shows_source;
	bool shows_bytes;
	bool shows_lines;
	bool shows_inlined;
};

/** Take the options in @text, which spaces or commas part. Any other is refused by name. */
int objdump_options_parse(struct objdump_options *options, const char *text,
			  struct op_error *error);
