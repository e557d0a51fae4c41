/* Looks at the file that a mapping got, early and without waiting long, and holds it until the
 * keeper has it. */
#pragma once

#include "daemon/opd_familiar.h"
#include "daemon/opd_proc.h"
#include "daemon/opd_version.h"
#include "libop/base/worker.h"
#include "libop/perf/record.h"

/** All zeros but for the first three fields is one that looks at no files. */
struct opd_files {
	struct opd_versions versions;
	const struct opd_procs *procs;
	/* May be NULL. */
	struct opd_familiar *familiar;

	/* Looks where the kernel's caches have no answer. */
	struct op_worker *finder;
	uint64_t root_device;
	/* The looks taken for records whose turn has not come, by record and oldest first. */
	struct op_map probes;
	TAILQ_HEAD(, opd_probe) probes_by_age;
	uint64_t holds_checked_at;
};

/** Begin to look at files. */
int opd_files_start(struct opd_files *files);
void opd_files_free(struct opd_files *files);

/** Look at the file of a record that will be delivered later. Never waits. */
void opd_files_preview(struct opd_files *files, const struct op_record *record);

/** The image for a record that maps a file; an unresolved one if its content cannot be told.
 *  @parent is the process's, or 0. Waits for file systems a quarter of the time at most.
 *  NULL if memory is short. */
struct opd_image *opd_files_image(struct opd_files *files, const struct op_record *record,
				  uint32_t parent);

/** Every record from before @now has been delivered: let go of what is not needed any more. */
void opd_files_advance(struct opd_files *files, uint64_t now);
