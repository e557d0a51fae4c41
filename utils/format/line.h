/* Lines of fields in OProfile's manner: left-aligned, and with no spaces at their ends. */
#pragma once

#include <stdio.h>

#include "libop/base/buffer.h"

/** Set the stream and zero the rest. */
struct line {
	FILE *out;
	/* What has not been written yet, which may be many lines. */
	struct op_buffer text;
	/* Spaces that are due before the next field. */
	size_t padding;
};

void line_free(struct line *line);

/** Other people's @text is made safe for a terminal. A longer one is followed by one space. */
void line_add(struct line *line, const char *text, size_t width);

/** Begin the next. */
void line_end(struct line *line);

/** Write what is left. Returns 0, or -ENOMEM if anything was lost. */
int line_finish(struct line *line);
