/* Feeds the records of perf.data to a recorder, as the live source does those of the rings. */
#pragma once

#include "daemon/opd_recorder.h"
#include "libop/perf/data/reader.h"

struct import_options {
	struct odb_store *store;
	struct opd_log *log;
	/* enum op_separate */
	unsigned separate;
	/* The only event to take, or NULL. */
	const char *event;
	/* enum op_extra: those to leave out. */
	unsigned unwanted_extras;
	/* Take the calls in its branch trace, in place of its samples. It is open for payloads. */
	bool wants_calls;
	/* If not 0, also sample the threads' stacks at this period of the trace. */
	uint64_t trace_period;
	/* The recording's paths are below this; "" for the root. */
	const char *root;
	/* By the wall clock. Stands for the end of a recording that does not know its time. */
	uint64_t written_at;
	/* Called before anything is written to the store; may be NULL. */
	int (*on_start)(void *context, struct op_error *error);
	/* Called every few thousand records, or with the @branches of a trace so far; may be NULL.
	 */
	void (*on_progress)(void *context, uint64_t branches);
	void *context;
};

/** Import all of @data into the store's current session, and seal that. */
int import_records(struct op_data *data, const struct import_options *options,
		   struct odb_stats *ret, struct op_error *error);
