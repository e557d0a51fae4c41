/* What a client asks for, from the path and the parameters of its request. Nothing in a question
 * leads to a file of the client's choice. */
#pragma once

#include "libop/base/array.h"
#include "libop/base/cursor.h"
#include "libop/base/error.h"

enum { QUESTION_MOST_WORDS = 32, QUESTION_LONGEST_SCRAPE = 300 };

enum route { ROUTE_PAGE, ROUTE_PPROF, ROUTE_METRICS };

/** All zeros is empty. */
struct question {
	enum route route;
	/* A profile specification that ends with NULL. */
	char *words[QUESTION_MOST_WORDS + 1];
	size_t count;
	/* It names a range of time or a session. */
	bool is_of_past;
	/* For how long to follow the recording; 0 for the past. */
	unsigned seconds;
};

void question_free(struct question *question);

/* Call these in order. They fail with -ENOENT for an unknown path, and otherwise with -EINVAL or
 * -ENOMEM. */

int question_begin(struct question *question, const char *path, struct op_error *error);

/** Take a decoded parameter. */
int question_add(struct question *question, struct op_cursor name, struct op_cursor value,
		 struct op_error *error);

int question_end(struct question *question, struct op_error *error);
