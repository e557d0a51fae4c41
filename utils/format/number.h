/* Numbers as OProfile's layouts write them. */
#pragma once

#include <stdint.h>

struct number {
	char text[32];
};

struct number count_text(uint64_t count);

/** Seven characters wide, unless it is 101 or more. */
struct number percent_text(double percent);

/** A finite change in percent, with its sign. */
struct number change_text(double percent);
