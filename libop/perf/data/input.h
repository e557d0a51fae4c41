/* The records of perf.data in the order of the file, unpacked. It reads forwards only. */
#pragma once

#include "libop/base/buffer.h"
#include "libop/perf/record.h"

/** Bytes that have come and have not been taken. */
struct op_data_window {
	uint8_t *bytes;
	size_t start;
	size_t end;
};

/** The owner sets the first three fields and zeroes the rest. */
struct op_data_input {
	int fd;
	/* How much may still be read from it. */
	uint64_t left;
	/* Otherwise the payloads of traces are skipped. */
	bool wants_payloads;

	/* Of all that has been taken from the file. */
	uint64_t position;
	struct op_data_window file;
	struct op_data_window unpacked;
	/* What is left of the last compressed record. It lies in the file's window. */
	struct op_bytes packed;
	bool has_more_to_unpack;
	struct ZSTD_DCtx_s *unpacker;
	/* That of the last record: the trace after an AUXTRACE. */
	struct op_buffer payload;
	uint64_t record[(UINT16_MAX + 1) / sizeof(uint64_t)];
};

enum { OP_DATA_LARGEST_PAYLOAD = 1 << 30 };

void op_data_input_free(struct op_data_input *input);

/** *ret is aligned, valid until the next call, and NULL at the end. Returns -ENODATA if the input
 *  ends within a record, -EBADMSG if there is no telling where the next one starts, or -errno. */
int op_data_input_next(struct op_data_input *input, const struct perf_event_header **ret);
