#include "libop/base/text.h"

#include <stdarg.h>
#include <string.h>

#include "libop/base/cleanup.h"

/* The length of the well-formed UTF-8 sequence at @text, or 0. */
static size_t decode(const unsigned char *text, uint32_t *ret)
{
	static const uint32_t smallest[] = { 0, 0, 0x80, 0x800, 0x10000 };
	size_t length = text[0] >= 0xf0 ? 4 : text[0] >= 0xe0 ? 3 : 2;
	uint32_t point = text[0] & (0x7fU >> length);

	*ret = text[0];
	if (text[0] < 0x80)
		return 1;
	if (text[0] < 0xc0 || text[0] > 0xf4)
		return 0;
	for (size_t i = 1; i < length; i++) {
		if ((text[i] & 0xc0) != 0x80)
			return 0;
		point = point << 6 | (text[i] & 0x3fU);
	}
	if (point < smallest[length] || point > 0x10ffff || (point >= 0xd800 && point <= 0xdfff))
		return 0;
	*ret = point;
	return length;
}

/* C0 and C1, line and paragraph separators, and what overrides the writing direction. */
static bool is_control(uint32_t point)
{
	return point < 0x20 || (point >= 0x7f && point <= 0x9f) ||
	       (point >= 0x2028 && point <= 0x202e) || (point >= 0x2066 && point <= 0x2069);
}

static bool can_stand(uint32_t point, enum op_text_style style)
{
	if (style == OP_TEXT_XML && point < 0x20)
		return point == '\t' || point == '\n' || point == '\r';
	if (style == OP_TEXT_XML)
		return point != 0xfffe && point != 0xffff;
	return style != OP_TEXT_TERMINAL || !is_control(point);
}

/* Returns the number of characters. */
static size_t add_xml_reference(struct op_buffer *out, uint32_t point)
{
	const char *name = point == '<'	  ? "lt"
			   : point == '>' ? "gt"
			   : point == '&' ? "amp"
			   : point == '"' ? "quot"
					  : NULL;
	size_t before = out->size;

	if (name)
		op_buffer_printf(out, "&%s;", name);
	else
		op_buffer_printf(out, "&#%u;", point);
	return out->size - before;
}

size_t op_text_add(struct op_buffer *out, const char *text, enum op_text_style style)
{
	const unsigned char *next = (const unsigned char *)text;
	size_t characters = 0;

	while (*next) {
		uint32_t point;
		size_t length = decode(next, &point);

		if (!length || !can_stand(point, style)) {
			op_buffer_printf(out, "\\x%02x", *next++);
			characters += 4;
			continue;
		}
		if (style == OP_TEXT_FOLDED && (point == ';' || is_control(point))) {
			op_buffer_add(out, point == ';' ? ":" : " ", 1);
		} else if (style == OP_TEXT_JSON && point >= 0x7f && is_control(point)) {
			op_buffer_printf(out, "\\u%04x", point);
			characters += 5;
		} else if (style == OP_TEXT_XML && (is_control(point) || strchr("<>&\"", *next))) {
			characters += add_xml_reference(out, point) - 1;
		} else {
			op_buffer_add(out, next, length);
		}
		next += length;
		characters++;
	}
	return characters;
}

void op_text_say(FILE *out, const char *program, const char *format, ...)
{
	OP_AUTO(op_buffer_free) struct op_buffer line = { 0 };
	char message[2048];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(message, sizeof(message), format, arguments);
	va_end(arguments);
	op_text_add(&line, message, OP_TEXT_TERMINAL);
	fprintf(out, "%s: %s\n", program, line.failed ? "out of memory" : op_buffer_text(&line));
}

const char *op_base_name(const char *name)
{
	return name[0] == '/' ? strrchr(name, '/') + 1 : name;
}

void op_text_fill(char *field, size_t size, const char *text)
{
	size_t length = strnlen(text, size - 1);

	memmove(field, text, length);
	memset(field + length, 0, size - length);
}
