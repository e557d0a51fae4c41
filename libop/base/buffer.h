/* A growing run of bytes. Running out of memory marks it as failed for good, so a writer checks
 * once, after its last append. All zeros is an empty buffer. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "libop/base/error.h"

struct op_buffer {
	char *data;
	size_t size;
	size_t capacity;
	bool failed;
};

void op_buffer_free(struct op_buffer *buffer);

/** Add @size bytes for the caller to fill. Returns them, or NULL. */
void *op_buffer_extend(struct op_buffer *buffer, size_t size);

void op_buffer_add(struct op_buffer *buffer, const void *data, size_t size);

/** Add @text and its NUL. */
void op_buffer_add_string(struct op_buffer *buffer, const char *text);

/** Add text without a NUL. */
OP_PRINTF(2, 3) void op_buffer_printf(struct op_buffer *buffer, const char *format, ...);

/** The content as a string, valid until the next change; "" if the buffer has failed. */
const char *op_buffer_text(struct op_buffer *buffer);
