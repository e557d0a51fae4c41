/* Structs as rows in ClickHouse's RowBinary. Text travels as counted bytes, so it needs no quoting.
 */
#pragma once

#include <stddef.h>

#include "libop/base/buffer.h"
#include "libop/base/cursor.h"

enum column_type {
	/* A uint64_t in the struct, and 1, 4 or 8 bytes in a row. */
	COLUMN_BYTE,
	COLUMN_WORD,
	COLUMN_NUMBER,
	/* A string. */
	COLUMN_TEXT,
	/* An op_cursor over numbers of 8 bytes, or over strings with their NULs. */
	COLUMN_NUMBERS,
	COLUMN_TEXTS,
};

/** A list of them ends with zeros. */
struct column {
	/* In a query, any expression. */
	const char *sql;
	size_t offset;
	enum column_type type;
	/* Otherwise a query groups by it. */
	bool is_aggregate;
};

#define COLUMN_AS(sql, row, member, type)                                                          \
	{                                                                                          \
		sql, offsetof(row, member), type, false                                            \
	}
#define COLUMN(row, member, type) COLUMN_AS(#member, row, member, type)
#define AGGREGATE(sql, row, member, type)                                                          \
	{                                                                                          \
		sql, offsetof(row, member), type, true                                             \
	}

/** Seven bits at a time, as in protocol buffers too. */
void rows_add_varint(struct op_buffer *out, size_t count);

void rows_add(struct op_buffer *out, const struct column *columns, const void *row);

/** A reply is the number of its rows, the rows, and this text. So one that was cut short, or in
 *  which the server put an error, cannot pass for a whole one. */
#define ROWS_END "the end of the rows"

struct row_reader {
	const struct column *columns;
	/* Is filled before each take(). Its strings last as long as the reply. */
	void *row;
	/* Returns 0, -ENOMEM, or -EBADMSG for a row that makes no sense. May be NULL. */
	int (*take)(void *context);
	void *context;
	size_t most_rows;
};

/** Pass on the rows of @reply, which this overwrites. Fails as take() does, with -EBADMSG unless it
 *  is whole, and with -E2BIG. */
int rows_read(struct op_buffer *reply, const struct row_reader *reader);
