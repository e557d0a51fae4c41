/* The unwind tables that are in the kernel, for the BPF program: those that copies of stacks have
 * needed, evicted least recently used first. */
#pragma once

#include "daemon/opd_bpf.h"
#include "daemon/opd_image.h"
#include "daemon/opd_log.h"
#include "libop/unwind/table.h"

enum { OPD_SHELVED_FILES = 3 };

struct opd_shelved {
	/* Held. */
	struct opd_image *image;
	/* Its id is 0 if there was no room. */
	struct opd_bpf_table table;
	uint32_t row_pages;
	uint32_t rule_pages;
	/* What the kernel knows the image as: an overlay, for one, shows it another inode. */
	struct opd_bpf_file files[OPD_SHELVED_FILES];
	uint32_t file_count;
	uint64_t used_at;
	LIST_ENTRY(opd_shelved) link;
};

/** The owner sets the first three fields and zeroes the rest. */
struct opd_shelf {
	struct opd_bpf *bpf;
	struct opd_log *log;
	size_t most_bytes;

	LIST_HEAD(, opd_shelved) all;
	size_t bytes;
	size_t file_count;
	uint32_t last_id;
	uint64_t now;
};

/** Leaves the kernel's maps alone, which may be gone. */
void opd_shelf_free(struct opd_shelf *shelf);

/** Give the kernel @image's @table, unless it has that or has no room. */
void opd_shelf_add(struct opd_shelf *shelf, struct opd_image *image,
		   const struct op_unwind_table *table);

/** The kernel had no table for a file, at an address that we have in @image. If they are the same,
 *  it gets the image's. */
void opd_shelf_recognise(struct opd_shelf *shelf, struct opd_image *image,
			 const struct opd_bpf_handover *handover);

/** The kernel has walked through @image. */
static inline void opd_shelf_touch(const struct opd_shelf *shelf, const struct opd_image *image)
{
	if (image->shelved && image->shelved->table.id)
		image->shelved->used_at = shelf->now;
}

/** Let go of the tables that have not been used for a while. */
void opd_shelf_advance(struct opd_shelf *shelf, uint64_t now);
