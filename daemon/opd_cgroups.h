/* Which cgroup a sample is from. There are three ways to know, and the best that works is taken:
 *
 * - The sample has the cgroup's id, and we keep the paths of ids.
 * - A process starts where its parent is, and the kernel reports each move.
 * - /proc/PID/cgroup said the same before and after the sample. */
#pragma once

#include "daemon/opd_hierarchy.h"
#include "daemon/opd_log.h"
#include "daemon/opd_proc.h"
#include "libop/base/worker.h"

/** The owner fills in the first four fields and zeroes the rest. */
struct opd_cgroups {
	struct opd_procs *procs;
	struct opd_labels paths;
	/* For the paths of ids; those that were not sampled for the longest go first. */
	size_t most_bytes;
	struct opd_hierarchy hierarchy;

	struct op_pool excluded;
	/* One of them is not in the unified hierarchy, so ids may not show who is in it. */
	bool excludes_beyond_ids;
	struct op_map by_id;
	TAILQ_HEAD(, opd_cgroup) by_age;
	/* NULL in a replay. */
	struct op_worker *worker;
	/* Walks are paid for with time without them, until then. */
	uint64_t walked_until;
	/* The samples between two advances share one reading of /proc. */
	uint64_t round;
};

/** @excluded is a list, as in op_settings. Free @cgroups whatever the result. */
int opd_cgroups_start(struct opd_cgroups *cgroups, const char *excluded, bool is_replay,
		      struct opd_log *log);

/** After the processes. */
void opd_cgroups_free(struct opd_cgroups *cgroups);

/** Apply a CGROUP or TRACEPOINT record, or a PROCESS one that opd_procs has had. Returns the
 *  process that has moved, or 0. */
uint32_t opd_cgroups_update(struct opd_cgroups *cgroups, const struct op_record *record);

/** Between two rounds of samples. */
void opd_cgroups_advance(struct opd_cgroups *cgroups);

struct opd_membership {
	/* NULL if unknown. The caller holds it before it asks again. */
	struct opd_label *cgroup;
	/* By --exclude-cgroup, which a sample has to be known to be outside of. */
	bool is_excluded;
	/* The task's next sample may get another answer. */
	bool is_passing;
};

/** @proc may be NULL. Waits for what it does not know, a quarter of the time at most. */
struct opd_membership opd_cgroups_of(struct opd_cgroups *cgroups, struct opd_proc *proc,
				     const struct op_sample *sample);
