/* A subject's samples and calls, by the addresses that its binary was linked for. */
#pragma once

#include "utils/opgprof/subject.h"

/** Fill the empty @gmon, which the caller frees whatever the result. Functions with less than
 *  @threshold percent of the binary's samples get no bins. Warns of samples that have no place. */
int tally_subject(struct gmon *gmon, const struct subject *subject, double threshold,
		  struct op_warner warner, struct op_error *error);
