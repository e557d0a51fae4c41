/* A bounds-checked reader for foreign bytes. A read past the end yields zeros and marks the cursor
 * as failed for good, so a parser checks once, after its last read. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "stored fields are used in place");

struct op_cursor {
	const uint8_t *next;
	size_t left;
	bool failed;
};

static inline struct op_cursor op_cursor_over(const void *data, size_t size)
{
	return (struct op_cursor){ .next = data, .left = size };
}

static inline void op_cursor_fail(struct op_cursor *cursor)
{
	cursor->failed = true;
	cursor->left = 0;
}

/** Step over @count items of @size bytes. Returns their start, or NULL if they are not there. */
static inline const void *op_cursor_take(struct op_cursor *cursor, uint64_t count, size_t size)
{
	const uint8_t *start = cursor->next;
	size_t bytes;

	if (__builtin_mul_overflow(count, size, &bytes) || bytes > cursor->left) {
		op_cursor_fail(cursor);
		return NULL;
	}
	cursor->next += bytes;
	cursor->left -= bytes;
	return start;
}

static inline void op_cursor_copy(struct op_cursor *cursor, void *to, size_t size)
{
	const void *from = op_cursor_take(cursor, 1, size);

	if (from)
		memcpy(to, from, size);
	else
		memset(to, 0, size);
}

static inline uint16_t op_cursor_u16(struct op_cursor *cursor)
{
	uint16_t value;

	op_cursor_copy(cursor, &value, sizeof(value));
	return value;
}

static inline uint32_t op_cursor_u32(struct op_cursor *cursor)
{
	uint32_t value;

	op_cursor_copy(cursor, &value, sizeof(value));
	return value;
}

static inline uint64_t op_cursor_u64(struct op_cursor *cursor)
{
	uint64_t value;

	op_cursor_copy(cursor, &value, sizeof(value));
	return value;
}

/** A NUL-terminated string, borrowed from the bytes; "" if it has no end. */
static inline const char *op_cursor_string(struct op_cursor *cursor)
{
	const char *start = (const char *)cursor->next;
	size_t length = cursor->left ? strnlen(start, cursor->left) : 0;

	return op_cursor_take(cursor, length + 1, 1) ? start : "";
}
