/* Records that we made ourselves and that wait for their turn among the kernel's. */
#pragma once

#include "daemon/opd_locks.h"
#include "libop/base/array.h"
#include "libop/base/map.h"
#include "libop/base/pool.h"
#include "libop/perf/record.h"

/** In time order. All zeros is an empty queue. */
struct opd_findings {
	OP_ARRAY(struct op_record) records;
	size_t delivered;
	struct op_pool strings;
	/* Processes' mappings, by their hash: a server's many children have one list. */
	struct op_map lists;
	/* The processes from before this have been previewed. */
	uint64_t previewed_until;
	/* A scan is to read each process's cgroups. */
	bool with_cgroups;
	/* It is to announce the mappings without code too. */
	bool with_regions;
	/* Unless this is NULL, a scan leaves out the mappings that it would have to wait for. */
	struct opd_locks *locks;
};

void opd_findings_free(struct opd_findings *findings);

/** For any but an MMAP2. Strings in @record must come from findings->strings. Returns 0 or -ENOMEM.
 */
int opd_findings_add(struct opd_findings *findings, struct op_record record);

/** Add an MMAP2 record like @record for each of the @count @mmaps. */
int opd_findings_add_mappings(struct opd_findings *findings, struct op_record record,
			      const struct op_mmap *mmaps, size_t count);

/** The next record's time, or UINT64_MAX. */
uint64_t opd_findings_next_time(const struct opd_findings *findings);

/** Show @sink the PROCESS records that are new, ahead of their turn. */
void opd_findings_preview(struct opd_findings *findings, const struct op_sink *sink);

/** A GAP that has its scan is followed by a STILL_MAPPED for each mapping that waits. */
void opd_findings_deliver_next(struct opd_findings *findings, const struct op_sink *sink);
