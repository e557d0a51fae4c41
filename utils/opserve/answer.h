/* The work of a job: a page or a pprof file. */
#pragma once

#include <stdio.h>

#include "utils/opserve/question.h"
#include "utils/opserve/relay.h"

struct answer_order {
	const char *session_dir;
	const struct question *question;
	/* For a question with seconds. */
	struct baton from;
	struct baton to;
};

/** The @context is a struct answer_order. Fails with -EAGAIN if that takes a recording, and none
 * runs. */
int answer_write(const void *context, FILE *out, struct op_error *error);
