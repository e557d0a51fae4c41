#include "libdb/odb_columns.h"

#include <string.h>

#include "libdb/odb_model.h"

static uint64_t load(const struct odb_rows *rows, size_t row, const struct odb_column *column)
{
	const char *field = (const char *)rows->first + row * rows->stride + column->offset;
	uint64_t wide;
	uint32_t narrow;

	if (column->width == sizeof(wide)) {
		memcpy(&wide, field, sizeof(wide));
		return wide;
	}
	memcpy(&narrow, field, sizeof(narrow));
	return narrow;
}

static uint64_t encode(const struct odb_rows *rows, size_t row, const struct odb_column *column)
{
	uint64_t value = load(rows, row, column);

	if (column->coding == ODB_BACK)
		return value == ODB_NONE ? 0 : row - value;
	if (column->coding == ODB_DELTA) {
		value -= row ? load(rows, row - 1, column) : 0;
		return value << 1 ^ (0 - (value >> 63));
	}
	return value;
}

static void write_column(struct op_buffer *out, struct odb_rows rows, struct odb_column column)
{
	uint64_t used_bits = 1;

	for (size_t row = 0; row < rows.count; row++)
		used_bits |= encode(&rows, row, &column);

	uint8_t planes = (uint8_t)(8 - __builtin_clzll(used_bits) / 8);

	op_buffer_add(out, &planes, sizeof(planes));

	uint8_t *bytes = op_buffer_extend(out, planes * rows.count);

	for (size_t row = 0; bytes && row < rows.count; row++) {
		uint64_t value = encode(&rows, row, &column);

		for (size_t plane = 0; plane < planes; plane++, value >>= 8)
			bytes[plane * rows.count + row] = (uint8_t)value;
	}
}

void odb_columns_write(struct op_buffer *out, struct odb_rows rows,
		       const struct odb_column *columns)
{
	for (; columns->width; columns++)
		write_column(out, rows, *columns);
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
	for (; columns->width && !in->failed; columns++)
		if (!read_column(in, rows, *columns))
			op_cursor_fail(in);
}
