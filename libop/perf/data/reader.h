/* Reads perf.data, as a file or as perf writes it to a pipe. No byte of it is trusted. */
#pragma once

#include "libop/perf/data/facts.h"

/** Records that wait for earlier ones take about this much at most. Beyond it some come late. */
enum { OP_DATA_LARGEST_QUEUE = 256 << 20 };

struct op_data_options {
	/* Keep the trace that follows an AUXTRACE record. */
	bool wants_payloads;
	/* Hears of damage that ends the reading early. */
	struct op_warner warner;
};

struct op_data_item {
	/* Aligned, and valid until the next call. NULL at the end. */
	const struct perf_event_header *header;
	/* Its number in the facts; NULL and -1 for perf's own records, and if there is no telling.
	 */
	const struct op_data_event *event;
	int event_number;
	/* 0 if it has none. */
	uint64_t time;
	struct op_bytes payload;
};

struct op_data;

/** Read the header from @fd, which stays the caller's. A file that comes through a pipe is held in
 *  memory, since its facts are at its end. */
int op_data_open(int fd, struct op_data_options options, struct op_data **ret,
		 struct op_error *error);

/** Accepts NULL. */
void op_data_close(struct op_data *data);

/** From a pipe they come with the records, before those that they are about. */
const struct op_data_facts *op_data_facts(const struct op_data *data);

/** The next record: those with a time in order of that, the others as they come. */
int op_data_next(struct op_data *data, struct op_data_item *ret, struct op_error *error);

struct op_data_progress {
	uint64_t bytes_read;
	/* 0 if it is not known. */
	uint64_t bytes_in_all;
};

struct op_data_progress op_data_progress(const struct op_data *data);
