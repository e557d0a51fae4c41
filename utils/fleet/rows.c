#include "utils/fleet/rows.h"

static const size_t widths[] = { [COLUMN_BYTE] = 1, [COLUMN_WORD] = 4, [COLUMN_NUMBER] = 8 };

void rows_add_varint(struct op_buffer *out, size_t count)
{
	for (; count >= 0x80; count >>= 7)
		op_buffer_add(out, &(uint8_t){ (uint8_t)(count | 0x80) }, 1);
	op_buffer_add(out, &(uint8_t){ (uint8_t)count }, 1);
}

static void add_text(struct op_buffer *out, const char *text)
{
	rows_add_varint(out, strlen(text));
	op_buffer_add(out, text, strlen(text));
}

static void add_texts(struct op_buffer *out, struct op_cursor texts)
{
	size_t count = 0;

	for (struct op_cursor rest = texts; rest.left; count++)
		op_cursor_string(&rest);
	rows_add_varint(out, count);
	while (texts.left)
		add_text(out, op_cursor_string(&texts));
}

static void add_numbers(struct op_buffer *out, struct op_cursor numbers)
{
	rows_add_varint(out, numbers.left / sizeof(uint64_t));
	if (numbers.left)
		op_buffer_add(out, numbers.next, numbers.left);
}

void rows_add(struct op_buffer *out, const struct column *columns, const void *row)
{
	for (const struct column *column = columns; column->sql; column++) {
		const void *field = (const char *)row + column->offset;

		if (column->type == COLUMN_TEXT)
			add_text(out, *(const char *const *)field);
		else if (column->type == COLUMN_TEXTS)
			add_texts(out, *(const struct op_cursor *)field);
		else if (column->type == COLUMN_NUMBERS)
			add_numbers(out, *(const struct op_cursor *)field);
		else
			op_buffer_add(out, field, widths[column->type]);
	}
}

static uint64_t take_count(struct op_cursor *reply)
{
	uint64_t count = 0;

	for (unsigned shift = 0; shift < 63; shift += 7) {
		uint8_t byte;

		op_cursor_copy(reply, &byte, 1);
		count |= (uint64_t)(byte & 0x7f) << shift;
		if (byte < 0x80)
			return count;
	}
	op_cursor_fail(reply);
	return 0;
}

/* Each text moves back over its length, which makes room for its NUL. */
static struct op_cursor take_texts(struct op_cursor *reply, uint64_t count)
{
	char *start = (char *)reply->next;
	char *end = start;

	for (; count && !reply->failed; count--) {
		uint64_t length = take_count(reply);
		const char *text = op_cursor_take(reply, length, 1);

		if (reply->failed || memchr(text, '\0', length)) {
			op_cursor_fail(reply);
			break;
		}
		memmove(end, text, length);
		end += length;
		*end++ = '\0';
	}
	return op_cursor_over(start, (size_t)(end - start));
}

static void take_field(struct op_cursor *reply, enum column_type type, void *field)
{
	if (type == COLUMN_TEXT) {
		struct op_cursor text = take_texts(reply, 1);

		*(const char **)field = op_cursor_string(&text);
	} else if (type == COLUMN_TEXTS) {
		*(struct op_cursor *)field = take_texts(reply, take_count(reply));
	} else if (type == COLUMN_NUMBERS) {
		uint64_t count = take_count(reply);
		const void *numbers = op_cursor_take(reply, count, sizeof(uint64_t));

		*(struct op_cursor *)field = op_cursor_over(numbers, count * sizeof(uint64_t));
	} else {
		*(uint64_t *)field = 0;
		op_cursor_copy(reply, field, widths[type]);
	}
}

int rows_read(struct op_buffer *reply, const struct row_reader *reader)
{
	size_t end_size = 1 + strlen(ROWS_END);

	if (reply->size <= end_size ||
	    memcmp(reply->data + reply->size - end_size + 1, ROWS_END, end_size - 1) != 0)
		return -EBADMSG;

	struct op_cursor rows = op_cursor_over(reply->data, reply->size - end_size);
	uint64_t count = take_count(&rows);

	if (count > reader->most_rows)
		return -E2BIG;
	for (; count; count--) {
		for (const struct column *column = reader->columns; column->sql; column++)
			take_field(&rows, column->type, (char *)reader->row + column->offset);

		int err = rows.failed ? -EBADMSG : reader->take ? reader->take(reader->context) : 0;

		if (err)
			return err;
	}
	return rows.failed || rows.left ? -EBADMSG : 0;
}
