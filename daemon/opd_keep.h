/* The keeper's kinds of job. A job may outlive the recorder, so it works on copies, and only its
 * finish() touches an image. */
#pragma once

#include "daemon/opd_keeper.h"

/* The subjects of its lanes, beside devices. The kernel's symbols have 0. */
#define OPD_LANE_LARGE_FILES (UINT64_C(1) << 63)
#define OPD_LANE_COPYING (UINT64_C(1) << 62)
#define OPD_LANE_SYNCING (UINT64_C(1) << 61)
#define OPD_LANE_VDSOS (UINT64_C(1) << 60)
#define OPD_LANE_MEMORY (UINT64_C(1) << 59)

/** What a job needs to reach one version of a file. The path is the job's own. */
struct opd_keep_target {
	const char *path;
	struct opd_sighting sighting;
	struct opd_stamp stamp;
	/* The sighting's process was just sampled in that version. */
	bool is_fresh;
	uint64_t fingerprint;
	uint64_t unsampled_until;
};

/** Open that version for reading, through @held_fd unless that is -1. May wait for a file system.
 *  Returns a descriptor, or -ESTALE if the file may have been written to. */
int opd_keep_open(const struct opd_keep_target *target, int held_fd);

/** The same for a file or a vDSO. */
struct opd_keep_source {
	enum { OPD_FILE_ON_DISK, OPD_OWN_VDSO, OPD_OTHER_VDSO } kind;
	struct opd_keep_target target;
	/* For the jobs that open it. */
	struct op_lane lane;
};

/** It has no path yet. */
struct opd_keep_source opd_keep_source_of(const struct opd_keeper *keeper,
					  const struct opd_image *image);

int opd_keep_open_source(const struct opd_keep_source *source, int held_fd);

/** Whose share of images/ is used for it. */
static inline uint32_t opd_keep_payer(const struct opd_keep_source *source)
{
	return source->target.stamp.owner ? source->target.stamp.owner : source->lane.user;
}

/** The mapping of @image in the process that was last sampled in it, or NULL. */
const struct opd_mapping *opd_keep_mapping(const struct opd_keeper *keeper,
					   const struct opd_image *image);

/** Submit @job and mark @image, unless its lane is stuck. Returns whether it was submitted. */
bool opd_keep_submit(struct opd_keeper *keeper, struct op_job *job, struct opd_image *image);

/** The job on @image is done. */
void opd_keep_conclude(struct opd_image *image, enum opd_keeping keeping);

/* These start the jobs. If memory is short, they do nothing. */

/** A file or a vDSO. */
void opd_keep_file(struct opd_keeper *keeper, struct opd_image *image);

/** An anonymous region that took the place of a file's mapping. */
void opd_keep_remapped(struct opd_keeper *keeper, struct opd_image *region);

/** All the kernel images that have been collected. */
void opd_keep_kernel(struct opd_keeper *keeper);
