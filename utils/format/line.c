#include "utils/format/line.h"

#include <errno.h>
#include <string.h>

#include "libop/base/text.h"

enum { BYTES_PER_WRITE = 1 << 16 };

void line_free(struct line *line)
{
	op_buffer_free(&line->text);
}

void line_add(struct line *line, const char *text, size_t width)
{
	size_t length = 0;

	while (text[length] >= ' ' && text[length] <= '~')
		length++;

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
