/* Takes one destination from its cursor to the end of the store, a step at a time. */
#pragma once

#include "utils/opship/destination.h"
#include "utils/opship/follow.h"

/** Set the first three members and zero the rest. */
struct courier {
	const struct destination *destination;
	const struct settings *settings;
	const struct followed *store;
	struct http *http;
	struct cursor cursor;
	/* Otherwise the cursor differs from its file. */
	bool is_loaded;
	struct op_warner warner;
	/* Naming meets the same problems in every batch. */
	struct op_pool told;
};

/** The caller closes it whatever the result. */
int courier_open(struct courier *courier, const struct http_server *server, struct op_warner warner,
		 struct op_error *error);

void courier_close(struct courier *courier);

/** Send one request, or else pack a batch. Returns 1, 0 if there was nothing to do, or -errno. A
 *  step that failed may be tried again. */
int courier_step(struct courier *courier, struct op_error *error);
