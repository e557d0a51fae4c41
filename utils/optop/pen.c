#include "utils/optop/pen.h"

#include <langinfo.h>
#include <string.h>
#include <sys/param.h>
#include <wchar.h>

#include "libop/base/array.h"
#include "libop/base/cleanup.h"
#include "libop/base/text.h"

bool pen_has_unicode(void)
{
	return !strcmp(nl_langinfo(CODESET), "UTF-8");
}

/* Text as the terminal can show it. */
typedef OP_ARRAY(wchar_t) glyphs;

static void glyphs_free(glyphs *text)
{
	op_array_free(text);
}

/* Returns the width. What the locale cannot print becomes \xNN. */
static int shape(const char *text, glyphs *out)
{
	OP_AUTO(op_buffer_free) struct op_buffer safe = { 0 };
	int width = 0;

	op_text_add(&safe, text, OP_TEXT_TERMINAL);
	for (const char *at = op_buffer_text(&safe); *at && op_array_reserve(out, 5);) {
		wchar_t *glyph = &out->items[out->count];
		size_t length = mbrtowc(glyph, at, strnlen(at, MB_CUR_MAX), &(mbstate_t){ 0 });

		/* A combining mark needs something of the same text to sit on. */
		if (length <= MB_CUR_MAX && wcwidth(*glyph) >= (width ? 0 : 1)) {
			width += wcwidth(*glyph);
			out->count++;
			at += length;
		} else {
			width += swprintf(glyph, 5, L"\\x%02x", (unsigned char)*at++);
			out->count += 4;
		}
	}
	return width;
}

int pen_width(const char *text)
{
	OP_AUTO(glyphs_free) glyphs shaped = { 0 };

	return shape(text, &shaped);
}

struct pen pen_on(int line)
{
	return (struct pen){ line, 0, COLS, 0 };
}

void pen_put(struct pen *pen, attr_t style, const char *text)
{
	OP_AUTO(glyphs_free) glyphs shaped = { 0 };
	bool is_cut = pen->column + shape(text, &shaped) > pen->end;

	if (pen->column >= pen->end)
		return;
	attrset((int)(pen->style ? pen->style : style));
	move(pen->line, pen->column);
	OP_FOR_EACH (glyph, &shaped) {
		if (pen->column + wcwidth(*glyph) > pen->end - is_cut)
			break;
		addnwstr(glyph, 1);
		pen->column += wcwidth(*glyph);
	}
	if (is_cut) {
		addwstr(pen_has_unicode() ? L"\u2026" : L"~");
		pen->column = pen->end;
	}
}

void pen_print(struct pen *pen, attr_t style, const char *format, ...)
{
	char text[128];
	va_list values;

	va_start(values, format);
	vsnprintf(text, sizeof(text), format, values);
	va_end(values);
	pen_put(pen, style, text);
}

void pen_put_cell(struct pen *pen, attr_t style, const char *text, int width)
{
	struct pen cell = *pen;

	cell.end = MIN(pen->end, pen->column + width);
	pen_put(&cell, style, text);
	pen->column += width + 2;
}

void pen_fill_line(struct pen *pen, attr_t style)
{
	attrset(A_NORMAL);
	mvhline(pen->line, 0, ' ' | style, COLS);
	pen->style = style;
}
