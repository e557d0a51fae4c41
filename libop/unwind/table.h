/* An image's unwind table: a rule for every file offset. All zeros is one that knows nothing. */
#pragma once

#include "libop/base/array.h"
#include "libop/base/buffer.h"
#include "libop/base/cursor.h"
#include "libop/unwind/rule.h"

enum { OP_MOST_UNWIND_ROWS = 1 << 23, OP_MOST_UNWIND_RULES = 1 << 16 };

/** Holds up to the next row. */
struct op_unwind_row {
	uint32_t start;
	uint32_t rule;
};

struct op_unwind_table {
	/* In ascending order. */
	OP_ARRAY(struct op_unwind_row) rows;
	OP_ARRAY(struct op_rule) rules;
};

void op_unwind_table_free(struct op_unwind_table *table);

size_t op_unwind_table_bytes(const struct op_unwind_table *table);

/** Whether a table from elsewhere is in order, within the limits, and refers only to what exists.
 */
bool op_unwind_table_is_sound(const struct op_unwind_table *table);

/** Never NULL. */
const struct op_rule *op_unwind_rule(const struct op_unwind_table *table, uint64_t offset);
