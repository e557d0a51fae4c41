/* A call graph has two numbers on each of its many lines, so the common ones avoid printf. */
#include "utils/format/number.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

/* Up to here a percentage has an exponent. */
#define TINY 0.001

struct number count_text(uint64_t count)
{
	struct number number = { "" };
	size_t length = 1;

	for (uint64_t rest = count; rest >= 10; rest /= 10)
		length++;
	for (; length; count /= 10)
		number.text[--length] = (char)('0' + count % 10);
	return number;
}

static struct number four_decimals(double percent)
{
	double scaled = percent * 10000;
	unsigned units = percent < 100 ? (unsigned)(scaled + 0.5) : 1000000;
	struct number number = { " 0.0000" };

	/* Near a half, only printf knows which way it goes. */
	if (units >= 1000000 || fabs(scaled - units) > 0.4999) {
		snprintf(number.text, sizeof(number.text), "%7.4f", percent);
		return number;
	}
	for (char *digit = number.text + 6; units; digit--) {
		digit -= *digit == '.';
		*digit = (char)('0' + units % 10);
		units /= 10;
	}
	return number;
}

struct number percent_text(double percent)
{
	struct number number = { "      0" };

	if (percent == 100)
		return (struct number){ "100.000" };
	if (percent > TINY)
		number = four_decimals(percent);
	else if (percent > 0)
		snprintf(number.text, sizeof(number.text), "%7.1e", percent);
	if (!strncmp(number.text, "100.", 4))
		number.text[7] = '\0';
	return number;
}

struct number change_text(double percent)
{
	struct number number = percent_text(0);

	if (percent != 0)
		snprintf(number.text, sizeof(number.text),
			 fabs(percent) > TINY ? "%+7.4f" : "%+7.1e", percent);
	return number;
}
