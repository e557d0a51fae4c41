#include "utils/format/line.h"

#include <string.h>

#include "libop/base/text.h"

void line_free(struct line *line)
{
	op_buffer_free(&line->text);
}

void line_add(struct line *line, const char *text, size_t width)
{
	void *spaces = op_buffer_extend(&line->text, line->padding);

	if (spaces)
		memset(spaces, ' ', line->padding);

	size_t length = op_text_add(&line->text, text, OP_TEXT_TERMINAL);

	line->padding = length < width ? width - length : 1;
}

void line_end(struct line *line)
{
	fprintf(line->out, "%s\n", op_buffer_text(&line->text));
	line->text.size = 0;
	line->padding = 0;
}
