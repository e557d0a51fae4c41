/* Names of files, threads and symbols are other people's bytes. These functions make them harmless
 * for each kind of output, whatever the locale. */
#pragma once

#include <stdio.h>

#include "libop/base/buffer.h"

enum op_text_style {
	/* Control characters and bytes that are not UTF-8 become \xNN. */
	OP_TEXT_TERMINAL,
	/* Control characters become spaces, ';' becomes ':', other bytes as for a terminal. */
	OP_TEXT_FOLDED,
	/* Bytes that are not UTF-8 become \xNN; control characters stay. */
	OP_TEXT_UNICODE,
	/* For serialised JSON: controls that JSON allows raw become \uNNNN. */
	OP_TEXT_JSON,
	/* For an attribute: markup and controls become references, and what XML cannot hold \xNN.
	 */
	OP_TEXT_XML,
};

/** Append @text to @out. Returns the number of characters appended. */
size_t op_text_add(struct op_buffer *out, const char *text, enum op_text_style style);

/** Print "PROGRAM: MESSAGE" as one line that is safe for a terminal. */
OP_PRINTF(3, 4) void op_text_say(FILE *out, const char *program, const char *format, ...);

/** What follows the last '/' of a path; a name that is no path stays whole. */
const char *op_base_name(const char *name);

/** Copy @text into a field of @size bytes, cut if need be, and fill the rest with NULs. */
void op_text_fill(char *field, size_t size, const char *text);
