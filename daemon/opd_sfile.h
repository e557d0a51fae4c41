/* An sfile is the cached answer to "where do these samples go?". The cache has a fixed size and
 * evicts the least recently used; that loses nothing, as the answer is simply worked out again. */
#pragma once

#include "daemon/opd_image.h"
#include "daemon/opd_log.h"

struct opd_sfile_key {
	/* Application, process, command line and thread name: see opd_thread.context. */
	uint64_t context;
	/* The serial of its label, or 0. */
	uint64_t cgroup;
	struct opd_image *image;
	/* ODB_NONE unless separated. */
	uint32_t tid;
	uint32_t cpu;
};

struct opd_sfile {
	struct opd_sfile_key key;
	struct opd_sfile *next_in_bucket;
	TAILQ_ENTRY(opd_sfile) by_age;
	/* While not 0 it is neither evicted nor dropped. Users count themselves in and out. */
	uint16_t pins;
	/* By the image filter. */
	bool is_ignored;
	/* Its frames carry a generation. */
	bool is_timed;
	/* Its place in each counter's live table, or 0. */
	uint32_t places[];
};

struct opd_sfiles;

int opd_sfiles_create(size_t capacity, size_t counter_count, struct opd_log *log,
		      struct opd_sfiles **ret);
void opd_sfiles_destroy(struct opd_sfiles *sfiles);

/** Find the sfile of @key, or make one with only the key set and tell so in *is_new. Never
 *  allocates. Unless pinned, it is valid until the next call. NULL if every entry is pinned. */
struct opd_sfile *opd_sfiles_get(struct opd_sfiles *sfiles, const struct opd_sfile_key *key,
				 bool *is_new);

/** Spare the lookup: whether @guess, which is NULL or any earlier result however old, is the sfile
 *  of @key. If so, that counts as a use. */
bool opd_sfiles_confirm(struct opd_sfiles *sfiles, struct opd_sfile *guess,
			const struct opd_sfile_key *key);

/** The live tables have been closed: each sfile takes a new place when it is next used. */
void opd_sfiles_forget_places(struct opd_sfiles *sfiles);

/** Drop the sfiles of images that are marked stale. None of them may be pinned. */
void opd_sfiles_drop_stale(struct opd_sfiles *sfiles);

size_t opd_sfiles_count(const struct opd_sfiles *sfiles);
