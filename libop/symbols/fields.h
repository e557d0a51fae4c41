/* More of what a cursor can read: the fields of ELF, DWARF and Go's tables. */
#pragma once

#include "libop/base/cursor.h"

/** What follows the first @offset bytes; a failed cursor if there are fewer. */
static inline struct op_cursor op_bytes_from(struct op_cursor bytes, uint64_t offset)
{
	if (offset)
		op_cursor_take(&bytes, offset, 1);
	return bytes;
}

/** Step over @size bytes, and return a cursor on them; a failed one if there are fewer. */
static inline struct op_cursor op_field_bytes(struct op_cursor *cursor, uint64_t size)
{
	const void *start = size ? op_cursor_take(cursor, size, 1) : cursor->next;

	return cursor->failed ? *cursor : op_cursor_over(start, (size_t)size);
}

static inline struct op_cursor op_bytes_slice(struct op_cursor bytes, uint64_t offset,
					      uint64_t size)
{
	bytes = op_bytes_from(bytes, offset);
	return op_field_bytes(&bytes, size);
}

/** The string at @offset; "" if there is none. */
static inline const char *op_bytes_string(struct op_cursor bytes, uint64_t offset)
{
	bytes = op_bytes_from(bytes, offset);
	return op_cursor_string(&bytes);
}

/** An unsigned number of 1 to 8 bytes. */
static inline uint64_t op_field(struct op_cursor *cursor, size_t size)
{
	uint64_t value = 0;

	if (!size || size > sizeof(value))
		op_cursor_fail(cursor);
	else
		op_cursor_copy(cursor, &value, size);
	return value;
}

/** The same, at @offset; 0 if it is not there. */
static inline uint64_t op_field_at(struct op_cursor bytes, uint64_t offset, size_t size)
{
	bytes = op_bytes_from(bytes, offset);
	return op_field(&bytes, size);
}

/** A LEB128 number. A signed one comes in two's complement. */
static inline uint64_t op_field_leb(struct op_cursor *cursor, bool is_signed)
{
	uint64_t value = 0;

	for (unsigned shift = 0; shift < 64; shift += 7) {
		uint64_t byte = op_field(cursor, 1);

		value |= (byte & 0x7f) << shift;
		if (byte & 0x80)
			continue;
		return is_signed && (byte & 0x40) && shift < 57 ? value | UINT64_MAX << (shift + 7)
								: value;
	}
	op_cursor_fail(cursor);
	return 0;
}

static inline uint64_t op_field_uleb(struct op_cursor *cursor)
{
	return op_field_leb(cursor, false);
}
