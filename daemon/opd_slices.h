/* The life of slices: one is open and takes samples; closed ones wait for the keeper to identify
 * their images, and are then sealed on a thread of their own. */
#pragma once

#include "daemon/opd_image.h"
#include "daemon/opd_keeper.h"
#include "libdb/odb_store.h"
#include "libdb/odb_table.h"
#include "libop/base/worker.h"

struct opd_counter {
	/* NULL while no slice is open, which a full disk can cause. */
	struct odb_table *table;
	/* What no closed slice shows. */
	struct odb_stats stats;
	struct odb_event event;
	/* That of the open table, or of the next. */
	size_t table_size;
};

struct opd_slices {
	struct opd_counter counters[ODB_MAX_COUNTERS];
	size_t counter_count;
	/* The events have a lower rate than was asked for. */
	bool is_slowed;
	/* Of all counters, over the closed slices. */
	struct odb_stats closed_stats;
	uint64_t closed_bytes;
	/* Put into the open slice since the last poll, and not yet kept. */
	SLIST_HEAD(, opd_image) unsettled;

	struct odb_store *store;
	struct opd_log *log;
	struct opd_keeper *keeper;
	struct odb_info machine;
	/* NULL unless the records are of an imported recording. */
	const struct opd_foreign *foreign;
	/* 0 to let each table's size follow its use. */
	size_t fixed_table_size;
	/* What memory allows. */
	size_t largest_table;
	/* 0 for no limit. */
	uint64_t max_disk;
	struct opd_slice *open;
	/* Of the open slice. */
	uint64_t start;
	/* The samples since the last poll are not from before this. */
	uint64_t polled_at;
	/* When the open slice's files were last looked at. */
	uint64_t checked_at;
	/* The store's count, as far as the keeper knows. */
	unsigned images_remade;
	STAILQ_HEAD(, opd_slice) closed;
	size_t closed_count;
	/* Could not be sealed. They get another try once the disk has taken a later one. */
	OP_ARRAY(struct opd_slice *) failed;
	bool may_retry;
	struct op_worker *sealer;
};

/** Start the sealer. The caller has filled in the events, store, log, keeper, machine and table
 * size of the zeroed @slices, and frees it whatever the result. */
int opd_slices_init(struct opd_slices *slices);

/** Slices that are not sealed yet stay on disk as live tables. */
void opd_slices_free(struct opd_slices *slices);

/** Open a slice that starts at @time, in whatever is the store's current session now. */
int opd_slices_open(struct opd_slices *slices, uint64_t time, struct op_error *error);

/** Whether the open slice has to be closed, because readers would miss what goes into it. Cheap
 *  enough for every poll. */
bool opd_slices_is_broken(struct opd_slices *slices);

/** Close the open slice, if any. Every handle into its tables is void afterwards. */
void opd_slices_close(struct opd_slices *slices, uint64_t time);

/** Show readers that the open slice reaches @time, and move the closed ones along. */
void opd_slices_poll(struct opd_slices *slices, uint64_t time);

/** Write the ids that the keeper has found, or finds within @timeout. Returns whether that is all.
 */
bool opd_slices_identify(struct opd_slices *slices, uint64_t timeout);

/** Seal every closed slice now. Returns false if the disk takes too long. */
bool opd_slices_seal(struct opd_slices *slices);

/** Fails if samples go nowhere that a reader could find them. */
int opd_slices_check(const struct opd_slices *slices, struct op_error *error);

/** The totals of all counters since the start. */
struct odb_stats opd_slices_stats(const struct opd_slices *slices);

/** The handle of @image in a counter's open table, or 0 if that is full. It need not be kept. */
static inline uint32_t opd_slices_application(struct opd_slices *slices, uint32_t counter,
					      struct opd_image *image)
{
	if (!image->handles[counter]) {
		image->handles[counter] =
			odb_table_add_image(slices->counters[counter].table, &image->stored);
		image->is_bystander |= image->keeping != OPD_KEPT;
	}
	return image->handles[counter];
}

/** The same for an image that process @pid was sampled in. */
static inline uint32_t opd_slices_image(struct opd_slices *slices, uint32_t counter,
					struct opd_image *image, uint32_t pid)
{
	uint32_t handle = opd_slices_application(slices, counter, image);

	if (image->is_bystander && !image->is_unsettled) {
		opd_image_hold(image)->is_unsettled = true;
		SLIST_INSERT_HEAD(&slices->unsettled, image, unsettled_link);
	}
	if (image->is_unsettled) {
		image->is_bystander = false;
		image->sampled_pid = pid;
	}
	return handle;
}

/** Added to a record's time, gives that of the wall clock. */
static inline uint64_t opd_slices_wall_offset(const struct opd_slices *slices)
{
	return slices->foreign ? slices->foreign->wall_offset : op_clock_offset(CLOCK_REALTIME);
}
