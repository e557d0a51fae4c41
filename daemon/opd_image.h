/* The recorder's images: everything that code runs from. */
#pragma once

#include <sys/queue.h>

#include "daemon/opd_locate.h"
#include "daemon/opd_maps.h"
#include "libdb/odb_model.h"
#include "libop/base/map.h"
#include "libop/base/pool.h"

#define OPD_VDSO_NAME "[vdso]"

/** Whether the keeper has work to do on an image. */
enum opd_keeping {
	OPD_KEPT,
	OPD_UNKEPT,
	OPD_BEING_KEPT,
	OPD_KEEPING_FAILED,
};

/** One content of a file, and the time for which the file is known to have had it. */
struct opd_version {
	struct opd_sighting sighting;
	struct opd_stamp stamp;
	/* 0 if none was taken. */
	uint64_t fingerprint;
	uint64_t since;
	uint64_t checked_at;
	/* Stands for mappings whose content could not be established. */
	bool is_unknown;
	/* A sighting alone cannot be told to be of this file. */
	bool has_lookalikes;
	/* Its path led to it from our own root. */
	bool is_at_path;
	/* As in opd_familiar.h, when it was last seen. */
	bool is_familiar;
	/* It is had only through its descriptor, even if it is a vDSO. */
	bool is_held_only;
	/* No program or library, but memory that a JIT writes to. */
	bool is_scratch;
};

struct opd_image {
	struct odb_image stored;
	/* Mappings, processes and jobs. An image without users lasts until the next sweep. */
	uint32_t users;
	enum opd_keeping keeping;
	/* Named by --image. */
	bool is_listed;
	bool is_stale;
	/* In the list of images that a table holds while the keeper is not done with them. */
	bool is_unsettled;
	/* A table holds it before it was kept, and has had no sample in it since. */
	bool is_bystander;
	SLIST_ENTRY(opd_image) unsettled_link;
	LIST_ENTRY(opd_image) link;
	/* Files only. Those of one key are chained, newest first. */
	uint64_t key;
	struct opd_image *older;
	struct opd_version version;
	/* The file, held for the keeper; or -1. */
	int fd;
	LIST_ENTRY(opd_image) held_link;
	/* The last process that was sampled in it. */
	uint32_t sampled_pid;
	/* It had no samples before this time; 0 until it has some. */
	uint64_t unsampled_until;
	/* Anonymous regions only: the mapping of a file that it took the place of, if any. */
	struct opd_mapping replaced;
	bool is_being_compared;
	/* Its unwind table, here and in the kernel; or NULL. Each holds it. */
	struct opd_table *table;
	struct opd_shelved *shelved;
	/* Its handle in each counter's live table, or 0. */
	uint32_t handles[];
};

struct opd_images {
	LIST_HEAD(, opd_image) all;
	size_t count;
	struct op_map by_key;
	LIST_HEAD(, opd_image) held;
	size_t held_count;
	size_t counter_count;
	struct op_pool filter;
	bool has_filter;
	/* Otherwise they are not of this machine's present. */
	bool keeps_code;
	/* Stand-ins that always exist. */
	struct opd_image *unknown;
	struct opd_image *cut;
	struct opd_image *blocked;
	struct opd_image *runnable;
	/* That of 64-bit processes, which is our own. */
	struct opd_image *vdso;
};

/** Set up the zeroed @images, which the caller frees whatever the result. @filter is a list of
 *  paths, empty for all. */
int opd_images_init(struct opd_images *images, size_t counter_count, const char *filter);
void opd_images_free(struct opd_images *images);

/** A new image without users; copies the name. NULL if memory is short. */
struct opd_image *opd_images_add(struct opd_images *images, const struct odb_image *stored);

/** The same, to be found through by_key under @key, which is not 0. */
struct opd_image *opd_images_add_keyed(struct opd_images *images, const struct odb_image *stored,
				       uint64_t key);

/** Give @fd to an image that has none. */
void opd_images_hold_file(struct opd_images *images, struct opd_image *image, int fd);

/** Take the image's descriptor back; -1 if it has none. */
int opd_images_take_file(struct opd_images *images, struct opd_image *image);

/** Mark the images that nothing needs any more. Files stay a while, to spare hashing them again.
 *  Returns whether there are any. */
bool opd_images_mark_stale(struct opd_images *images, uint64_t now);

/** Free the marked images. */
void opd_images_sweep(struct opd_images *images);

/** The live tables have changed. */
void opd_images_forget_handles(struct opd_images *images);

/* These two accept NULL. */
static inline struct opd_image *opd_image_hold(struct opd_image *image)
{
	if (image)
		image->users++;
	return image;
}

static inline void opd_image_release(struct opd_image *image)
{
	if (image)
		image->users--;
}
