/* What OProfile's layouts say about a report's columns, and how they write a share. */
#pragma once

#include "utils/profile/report.h"

struct number {
	char text[32];
};

/** Seven characters wide. */
struct number percent_text(double percent);

/** Append the lines on the CPU, the events and the columns, each after @prefix. */
void heading_add_preamble(struct op_buffer *text, const struct report *report, const char *prefix);

/** Append the line of titles over a summary's columns. */
void heading_add_titles(struct op_buffer *text, const struct report *report);
