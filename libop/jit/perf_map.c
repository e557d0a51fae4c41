#include <ctype.h>

#include "libop/jit/parse.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

static const char *skip_blanks(const char *text)
{
	while (*text == ' ' || *text == '\t')
		text++;
	return text;
}

/* A hexadecimal number and the blanks after it. A newline ends the text. */
static bool take_number(const char **text, uint64_t *ret)
{
	const char *next = *text;

	if (next[0] == '0' && tolower((unsigned char)next[1]) == 'x')
		next += 2;
	if (!isxdigit((unsigned char)*next))
		return false;
	for (*ret = 0; isxdigit((unsigned char)*next); next++) {
		if (*ret >> 60)
			return false;
		*ret = *ret << 4 | (uint64_t)((*next & 0xf) + 9 * (*next >> 6));
	}
	*text = skip_blanks(next);
	return *text > next;
}

static void parse_line(const char *text, const char *end, struct op_buffer *out)
{
	struct op_jit_code code = { 0 };
	size_t mark = strlen(BYTE_ORDER_MARK);

	if ((size_t)(end - text) > mark && !memcmp(text, BYTE_ORDER_MARK, mark))
		text += mark;
	text = skip_blanks(text);
	if (!take_number(&text, &code.address) || !take_number(&text, &code.size))
		return;
	while (end > text && isspace((unsigned char)end[-1]))
		end--;
	/* A line without a name still says that the code before it has gone. */
	op_jit_put(out, code, text, strnlen(text, (size_t)(end - text)));
}

int op_perf_map_parse(struct op_cursor piece, struct op_jit_progress *progress,
		      struct op_buffer *out)
{
	for (const uint8_t *end; piece.left && out->size < OP_JIT_ENOUGH &&
				 (end = memchr(piece.next, '\n', piece.left));) {
		size_t length = (size_t)(end - piece.next) + 1;

		parse_line(op_cursor_take(&piece, length, 1), (const char *)end, out);
		progress->position += length;
	}
	return 0;
}
