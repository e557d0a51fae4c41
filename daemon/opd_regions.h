/* Regions: a process's mappings of any kind, by their names alone, for placing data addresses. */
#pragma once

#include "daemon/opd_proc.h"

/** The one image of all regions that the kernel calls @path. NULL if memory is short. */
struct opd_image *opd_region_image(struct opd_images *images, const char *path);

static inline struct opd_mapping opd_region_of(struct opd_images *images,
					       const struct op_mmap *mmap)
{
	return (struct opd_mapping){ .start = mmap->start,
				     .end = mmap->start + mmap->size,
				     .image = opd_region_image(images, mmap->path) };
}

/** Valid until the process's mappings change. */
struct opd_region {
	/* NULL if nothing is known to be there. */
	struct opd_image *image;
	/* The code of the program or library whose variables may be there, or NULL. */
	const struct opd_mapping *code;
};

/** @stack is the image of "[stack]". */
struct opd_region opd_region_at(const struct opd_proc *proc, const struct opd_image *stack,
				uint64_t address);
