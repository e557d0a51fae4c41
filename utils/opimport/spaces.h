/* The code of a recording's processes, for decoding their traces. */
#pragma once

#include "libop/trace/decode.h"
#include "utils/opimport/originals.h"

/** The owner sets the first field and zeroes the rest. */
struct spaces {
	struct originals *originals;
	/* By pid, and by a hash of a mapping's file. */
	struct op_map processes;
	struct op_map files;
	/* The process whose code is read. */
	uint32_t pid;
	/* The first file that was needed and is not here, or NULL. */
	const char *missing;
};

void spaces_free(struct spaces *spaces);

/** Follow mappings, forks and execs. The strings of @record must outlive @spaces. When memory is
 *  short, the process has no code. */
void spaces_update(struct spaces *spaces, const struct op_record *record);

struct op_trace_code spaces_code(struct spaces *spaces);
