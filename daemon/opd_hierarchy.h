/* This machine's cgroups: which hierarchies name its workloads, and how to learn who is in which.
 *
 * Two count: the unified one, and the old-style one that systemd keeps on the hybrid and legacy
 * layouts. A sample's cgroup id is that of the perf_event controller, which often is in neither. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stdint.h>

#include "libop/base/error.h"

enum opd_tree { OPD_UNIFIED, OPD_SYSTEMD, OPD_TREES };

/** The tracepoint that reports a task's move. All zeros is none. */
struct opd_move_format {
	uint64_t id;
	/* Where its record has these fields. */
	uint32_t root_at;
	uint32_t pid_at;
	uint32_t path_at;
};

struct opd_hierarchy {
	bool has[OPD_TREES];
	/* As in /proc/PID/cgroup. That of the unified one is 0. */
	uint32_t systemd_number;
	/* Where the unified one is mounted, and the path of the cgroup there; empty for its root.
	 */
	char mount[PATH_MAX];
	char top[PATH_MAX];
	/* A sample's id is that of its task's cgroup in the unified one. */
	bool samples_tell;
	/* The kernel's records give paths as we see them; in a cgroup namespace they may not. */
	bool records_tell;
	/* Set if moves are needed, and are being recorded. */
	struct opd_move_format moves;
};

/** Fill in all but the moves, from the files under @root, which is "" outside tests. */
void opd_hierarchy_probe(const char *root, struct opd_hierarchy *hierarchy);

/** Whether the samples leave anything open. */
static inline bool opd_hierarchy_needs_moves(const struct opd_hierarchy *hierarchy)
{
	return hierarchy->has[OPD_SYSTEMD] ||
	       (hierarchy->has[OPD_UNIFIED] && !hierarchy->samples_tell);
}

/** Fails, in the words of --exclude-cgroup, if no sample would have a cgroup. */
int opd_hierarchy_check(const struct opd_hierarchy *hierarchy, struct op_error *error);

/** Find the paths in the @text of a /proc/PID/cgroup, which is cut up. NULL for one not there. */
void opd_hierarchy_parse(char *text, const char *paths[OPD_TREES]);

/** A cgroup as a user names it, by its directory or its path, as "/a/b"; the root is "". Returns
 *  whether it exists in one of the two hierarchies. */
bool opd_hierarchy_path(const char *name, char path[PATH_MAX]);

/** Whether the unified hierarchy shows a cgroup with such a @path. */
bool opd_hierarchy_has(const struct opd_hierarchy *hierarchy, const char *path);

/** Takes a cgroup of the unified hierarchy. Returns whether to go on. */
typedef bool opd_cgroup_visitor(void *context, uint64_t id, const char *path);

/* A user who has been given a cgroup can make these two wait. */

/** Visit them all. */
void opd_hierarchy_walk(const struct opd_hierarchy *hierarchy, opd_cgroup_visitor *visit,
			void *context);

/** Visit one, unless it is gone. Returns false if that cannot be told without a walk. */
bool opd_hierarchy_find(const struct opd_hierarchy *hierarchy, uint64_t id,
			opd_cgroup_visitor *visit, void *context);
