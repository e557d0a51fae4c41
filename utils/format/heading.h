/* What OProfile's layouts say about a report's columns. */
#pragma once

#include "utils/format/number.h"
#include "utils/profile/report.h"

/** For the views of our own, a column nine characters wide: samples, or seconds for waits. */
const char *amount_title(const struct profile *profile, uint32_t counter);
struct number amount_text(const struct profile *profile, uint32_t counter, struct amount amount);

/** What profile_rate() is in: in a sentence, and over a column of profile_cores(). */
const char *rate_name(const struct profile *profile, uint32_t counter);
const char *cores_title(const struct profile *profile, uint32_t counter);

/** What one of the samples shown stands for: the mean, where the period varied. */
uint64_t shown_period(const struct profile *profile, uint32_t counter);

/** Append the lines on the CPU, the events and the columns, each after @prefix. */
void heading_add_preamble(struct op_buffer *text, const struct report *report, const char *prefix);

/** Append the line of titles over a summary's columns. */
void heading_add_titles(struct op_buffer *text, const struct report *report);
