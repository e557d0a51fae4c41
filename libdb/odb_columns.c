#include "libdb/odb_columns.h"

#include <string.h>

#include "libdb/odb_model.h"
#include "libop/base/cleanup.h"
#include "libop/base/memory.h"

static void gather(struct odb_rows rows, struct odb_column column, uint64_t *values)
{
	for (size_t row = 0; row < rows.count; row++) {
		const char *field = (const char *)rows.first + row * rows.stride + column.offset;
		uint32_t narrow;

		if (column.width == sizeof(narrow)) {
			memcpy(&narrow, field, sizeof(narrow));
			values[row] = narrow;
		} else {
			memcpy(&values[row], field, sizeof(*values));
		}
	}
}

/* Returns the bits that are set in any value. */
static uint64_t encode(uint64_t *values, size_t count, enum odb_coding coding)
{
	uint64_t used_bits = 0;
	uint64_t previous = 0;

	for (size_t row = 0; row < count; row++) {
		uint64_t difference = values[row] - previous;

		previous = values[row];
		if (coding == ODB_DELTA)
			values[row] = difference << 1 ^ (0 - (difference >> 63));
		else if (coding == ODB_BACK)
			values[row] = values[row] == ODB_NONE ? 0 : row - values[row];
		used_bits |= values[row];
	}
	return used_bits;
}

static void write_planes(struct op_buffer *out, const uint64_t *values, size_t count,
			 uint64_t used_bits)
{
	uint8_t planes = (uint8_t)(8 - __builtin_clzll(used_bits | 1) / 8);

	op_buffer_add(out, &planes, sizeof(planes));
	for (size_t plane = 0; plane < planes; plane++) {
		uint8_t *bytes = op_buffer_extend(out, count);

		for (size_t row = 0; bytes && row < count; row++)
			bytes[row] = (uint8_t)(values[row] >> 8 * plane);
	}
}

void odb_columns_write(struct op_buffer *out, struct odb_rows rows,
		       const struct odb_column *columns)
{
	OP_AUTO(op_freep) uint64_t *values = op_scratch_alloc(rows.count + 1, sizeof(*values));

	out->failed |= !values;
	for (; values && columns->width; columns++) {
		gather(rows, *columns, values);
		write_planes(out, values, rows.count, encode(values, rows.count, columns->coding));
	}
}

static bool read_column(struct op_cursor *in, struct odb_rows rows, struct odb_column column)
{
	uint8_t planes;

	op_cursor_copy(in, &planes, sizeof(planes));

	const uint8_t *bytes = op_cursor_take(in, planes, rows.count);
	uint64_t previous = 0;

	if (!bytes || planes < 1 || planes > 8)
		return false;
	for (size_t row = 0; row < rows.count; row++) {
		char *field = (char *)rows.first + row * rows.stride + column.offset;
		uint64_t value = 0;

		for (size_t plane = 0; plane < planes; plane++)
			value |= (uint64_t)bytes[plane * rows.count + row] << 8 * plane;
		if (column.coding == ODB_DELTA)
			value = previous += value >> 1 ^ (0 - (value & 1));
		if (column.coding == ODB_BACK) {
			if (value > row)
				return false;
			value = value ? row - value : ODB_NONE;
		}
		if (column.width == sizeof(uint64_t))
			memcpy(field, &value, sizeof(uint64_t));
		else if (value <= UINT32_MAX)
			memcpy(field, &value, sizeof(uint32_t));
		else
			return false;
	}
	return true;
}

void odb_columns_read(struct op_cursor *in, struct odb_rows rows, const struct odb_column *columns)
{
	if (rows.count)
		memset(rows.first, 0, rows.count * rows.stride);
	odb_columns_read_more(in, rows, columns);
}

void odb_columns_read_more(struct op_cursor *in, struct odb_rows rows,
			   const struct odb_column *columns)
{
	for (; columns->width && !in->failed; columns++)
		if (!read_column(in, rows, *columns))
			op_cursor_fail(in);
}
