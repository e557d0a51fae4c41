/* Decoders for what x86 processors record of their branches. No byte of a trace is trusted. The
 * branches have no task, and no stack pointer. */
#pragma once

#include "libop/base/cursor.h"
#include "libop/perf/record.h"
#include "libop/trace/branch.h"

/** The code of the process that was traced. */
struct op_trace_code {
	/* Returns how many of the @size bytes there are. */
	size_t (*read)(void *context, uint64_t address, uint8_t *bytes, size_t size);
	bool (*starts_function)(void *context, uint64_t address);
	void *context;
};

/** Decode the Branch Trace Store's @records of 64-bit code. The clock counts branches from 0. */
void op_bts_decode(struct op_cursor records, const struct op_trace_code *code,
		   struct op_branch_sink sink);

/** How the packets of Intel PT tell the time. All zeros leaves it to the coarse ones. */
struct op_pt_timing {
	uint8_t mtc_frequency;
	uint8_t nominal_ratio;
	/* Of the time stamp counter to the crystal clock. */
	uint32_t numerator;
	uint32_t denominator;
};

/** Decodes Intel PT a run at a time. A run lasts until the trace is next turned on, so in a trace
 *  of user code it is one thread's. The clock counts instructions from 0. */
struct op_pt;

/** Borrows @trace and @code. Returns 0, -ENOMEM, or -ENOTSUP in a build without libipt. */
int op_pt_create(struct op_cursor trace, struct op_pt_timing timing,
		 const struct op_trace_code *code, struct op_pt **ret);

/** Accepts NULL. */
void op_pt_destroy(struct op_pt *pt);

/** Whether there is another run, and in *tsc the time stamp counter at its start, or 0. */
bool op_pt_has_run(const struct op_pt *pt, uint64_t *tsc);

/** What cannot be decoded is a gap, up to the next point of synchronisation. */
void op_pt_run(struct op_pt *pt, struct op_branch_sink sink);
