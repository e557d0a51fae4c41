/* A line of fields in OProfile's manner: left-aligned, and with no spaces at its end. */
#pragma once

#include <stdio.h>

#include "libop/base/buffer.h"

enum { LINE_NUMBER_WIDTH = 9, LINE_NAME_WIDTH = 25 };

/** Set the stream and zero the rest. */
struct line {
	FILE *out;
	struct op_buffer text;
	/* Spaces that are due before the next field. */
	size_t padding;
};

void line_free(struct line *line);

/** A longer @text is followed by one space. */
void line_add(struct line *line, const char *text, size_t width);

/** Print it, and begin the next. */
void line_end(struct line *line);
