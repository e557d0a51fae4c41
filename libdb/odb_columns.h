/* Arrays of structs as columns of numbers, laid out so that they compress well: a column is its
 * values' lowest bytes, then their second bytes, and so on up to the last that is ever not zero. */
#pragma once

#include "libop/base/buffer.h"
#include "libop/base/cursor.h"

enum odb_coding {
	ODB_PLAIN,
	/* The difference from the row before, with its sign in the lowest bit. */
	ODB_DELTA,
	/* An earlier row's number, as the distance back to it; 0 for ODB_NONE. */
	ODB_BACK,
};

struct odb_column {
	size_t offset;
	/* 4 or 8; 0 ends a list of columns. */
	size_t width;
	enum odb_coding coding;
};

#define ODB_COLUMN(type, member, coding)                                                           \
	{                                                                                          \
		offsetof(type, member), sizeof(((type *)0)->member), coding                        \
	}

struct odb_rows {
	void *first;
	size_t count;
	size_t stride;
};

#define ODB_ROWS(array)                                                                            \
	((struct odb_rows){ (array)->items, (array)->count, sizeof(*(array)->items) })

void odb_columns_write(struct op_buffer *out, struct odb_rows rows,
		       const struct odb_column *columns);

/** Zero the rows and fill in their columns. Fails the cursor on damage. */
void odb_columns_read(struct op_cursor *in, struct odb_rows rows, const struct odb_column *columns);

/** The same without the zeroing. */
void odb_columns_read_more(struct op_cursor *in, struct odb_rows rows,
			   const struct odb_column *columns);
