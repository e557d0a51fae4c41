/* Slices: the model as an immutable, self-contained file. */
#pragma once

#include "libdb/odb_samples.h"
#include "libop/base/buffer.h"
#include "libop/base/cursor.h"

/** Write @samples, which this compacts, into the empty buffer @file. Returns 0 or -ENOMEM. */
int odb_slice_encode(struct odb_samples *samples, struct op_buffer *file);

/** Fill the empty @samples, which the caller frees whatever the result. After success every
 *  number in it refers to something that exists. Errors are those of odb_file_read(). */
int odb_slice_decode(struct op_cursor file, struct odb_samples *samples, struct op_error *error);

enum odb_extent {
	ODB_WHOLE,
	/* No frames, stacks or their counts. */
	ODB_TOTALS_ONLY,
	/* Just times, events and statistics. */
	ODB_STATS_ONLY,
};

int odb_slice_decode_part(struct op_cursor file, enum odb_extent extent,
			  struct odb_samples *samples, struct op_error *error);

/** Read just the images of the slice @name, without checking the rest of the file. */
int odb_slice_peek_images(int dir_fd, const char *name, struct odb_samples *samples,
			  struct op_error *error);

/** Whether the file @name is a slice of a newer format. */
bool odb_slice_is_too_new(int dir_fd, const char *name);
