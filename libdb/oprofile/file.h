/* One of OProfile's sample files: a header, and a table of counts by key. */
#pragma once

#include "libdb/oprofile/abi.h"
#include "libop/base/buffer.h"

/** A hundred million keys. */
#define ODB_OPROFILE_LARGEST_FILE ((size_t)2 << 30)

struct odb_oprofile_file {
	uint64_t header[ODB_OPROFILE_HEADER_FIELDS];
	/* Of nodes. A key may be in several. */
	size_t count;
	const uint8_t *nodes;
	struct odb_oprofile_abi abi;
};

struct odb_oprofile_node {
	uint64_t key;
	uint64_t samples;
};

/** Check @bytes, which the result borrows, as a file with the layout @abi, or with the local one
 *  if that is NULL. The error says what is wrong with "it". */
int odb_oprofile_file_parse(struct op_cursor bytes, const struct odb_oprofile_abi *abi,
			    struct odb_oprofile_file *ret, struct op_error *error);

struct odb_oprofile_node odb_oprofile_file_node(const struct odb_oprofile_file *file, size_t index);

/** Append the same file in the local layout of its version. */
void odb_oprofile_file_encode(const struct odb_oprofile_file *file, struct op_buffer *out);
