/* Puts anyone's text on the screen: as text, in the columns that its characters take, and cut where
 * there is no more room. */
#pragma once

#define NCURSES_WIDECHAR 1
#include <curses.h>

#include "libop/base/error.h"

/** Writes along one line, and never beyond its end. */
struct pen {
	int line;
	int column;
	int end;
	/* If not 0, takes the place of each text's own. */
	attr_t style;
};

/** At the start of a line, for all of it. */
struct pen pen_on(int line);

bool pen_has_unicode(void);

/** In columns. */
int pen_width(const char *text);

void pen_put(struct pen *pen, attr_t style, const char *text);

/** For numbers and short words. */
OP_PRINTF(3, 4) void pen_print(struct pen *pen, attr_t style, const char *format, ...);

/** In a column of that width, with a gap after it. */
void pen_put_cell(struct pen *pen, attr_t style, const char *text, int width);

/** Blank the pen's line, and give all that is put on it this style. */
void pen_fill_line(struct pen *pen, attr_t style);
