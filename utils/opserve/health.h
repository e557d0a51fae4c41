/* The profiler's health, in Prometheus's text format, from the statistics in the store. */
#pragma once

#include "utils/profile/follow.h"

struct health {
	struct follow_dir dir;
	/* By slice or roll-up and event, in order. A roll-up takes over from its slices, so that
	 * only what it adds to them counts as new. */
	OP_ARRAY(struct health_row) rows;
	/* By name. */
	OP_ARRAY(struct health_event) events;
	/* At the last look. */
	uint64_t unreadable;
};

/** Take stock, and count from here on. Free @health whatever the result. */
int health_open(struct health *health, const char *session_dir, struct op_error *error);

void health_free(struct health *health);

/** Read what is new, and append the metrics. */
int health_report(struct health *health, struct op_buffer *out, struct op_error *error);

/* For further metrics. */

void metric_head(struct op_buffer *out, const char *name, const char *type, const char *help);
