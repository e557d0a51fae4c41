#include "utils/format/line.h"

#include <errno.h>
#include <string.h>

#include "libop/base/text.h"

enum { BYTES_PER_WRITE = 1 << 16 };

void line_free(struct line *line)
{
	op_buffer_free(&line->text);
}

/* How many of the first bytes are printable ASCII, which needs no escaping. */
static size_t plain_length(const char *text)
{
	static const uint64_t ones = UINT64_MAX / 0xff;
	size_t size = strlen(text);
	size_t length = 0;

	for (uint64_t bytes; length + sizeof(bytes) <= size; length += sizeof(bytes)) {
		memcpy(&bytes, text + length, sizeof(bytes));
		/* Any other byte has its top bit set in one of these. */
		if (((bytes - ' ' * ones) | (bytes + ones) | bytes) & 0x80 * ones)
			break;
	}
	while (text[length] >= ' ' && text[length] <= '~')
		length++;
	return length;
}

void line_add(struct line *line, const char *text, size_t width)
{
	size_t length = plain_length(text);
	char *room = op_buffer_extend(&line->text, line->padding + length);

	if (room) {
		memset(room, ' ', line->padding);
		memcpy(room + line->padding, text, length);
	}
	if (text[length])
		length += op_text_add(&line->text, text + length, OP_TEXT_TERMINAL);
	line->padding = length < width ? width - length : 1;
}

void line_end(struct line *line)
{
	op_buffer_add(&line->text, "\n", 1);
	line->padding = 0;
	if (line->text.size >= BYTES_PER_WRITE)
		line_finish(line);
}

int line_finish(struct line *line)
{
	if (line->text.failed)
		return -ENOMEM;
	if (line->text.size)
		fwrite(line->text.data, 1, line->text.size, line->out);
	line->text.size = 0;
	return 0;
}
