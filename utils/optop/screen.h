/* Draws optop, at whatever size the terminal has now. */
#pragma once

#include "utils/optop/top.h"

struct screen {
	/* The first row that is shown. */
	size_t scrolled;
	bool shows_help;
	/* In place of the hints: what is being asked and has been typed; or else a notice. */
	const char *question;
	char answer[TOP_LONGEST_INPUT];
	struct op_error notice;
};

/** Take over the terminal, until screen_close(). */
int screen_open(void **terminal, struct op_error *error);
void screen_close(void *terminal);

/** How many rows fit. */
int screen_page(void);

void screen_draw(struct screen *screen, const struct top *top);
