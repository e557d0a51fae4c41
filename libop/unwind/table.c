#include "libop/unwind/table.h"

void op_unwind_table_free(struct op_unwind_table *table)
{
	op_array_free(&table->rows);
	op_array_free(&table->rules);
}

size_t op_unwind_table_bytes(const struct op_unwind_table *table)
{
	return table->rows.count * sizeof(*table->rows.items) +
	       table->rules.count * sizeof(*table->rules.items);
}

static bool is_sound(const struct op_rule *rule)
{
	for (size_t i = 0; i < OP_SAVED_COUNT; i++)
		if (rule->places[i] >= OP_PLACE_KINDS ||
		    (rule->places[i] == OP_PLACE_IN_REGISTER &&
		     (uint32_t)rule->numbers[i] >= OP_UNWIND_REGISTERS))
			return false;
	return rule->kind < OP_RULE_KINDS && rule->base < OP_UNWIND_REGISTERS;
}

bool op_unwind_table_is_sound(const struct op_unwind_table *table)
{
	OP_FOR_EACH (rule, &table->rules)
		if (!is_sound(rule))
			return false;
	OP_FOR_EACH (row, &table->rows)
		if (row->rule >= table->rules.count ||
		    (row > table->rows.items && row->start <= row[-1].start))
			return false;
	return table->rows.count <= OP_MOST_UNWIND_ROWS &&
	       table->rules.count <= OP_MOST_UNWIND_RULES;
}

const struct op_rule *op_unwind_rule(const struct op_unwind_table *table, uint64_t offset)
{
	static const struct op_rule none = { .kind = OP_RULE_FRAME_POINTER };
	size_t after = 0;

	/* Written so that it compiles without a branch on the data. */
	for (size_t count = table->rows.count; count; count /= 2)
		after += (size_t)(table->rows.items[after + count / 2].start <= offset) *
			 ((count + 1) / 2);
	return after ? &table->rules.items[table->rows.items[after - 1].rule] : &none;
}
