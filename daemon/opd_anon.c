#include "daemon/opd_anon.h"

#include <string.h>

#include "libop/base/cleanup.h"

bool opd_anon_matches(const char *path)
{
	/* The kernel's names for plain, huge, shared and System V anonymous memory. */
	static const char *const prefixes[] = { "//", "/anon_hugepage", "/dev/zero", "/SYSV" };

	for (size_t i = 0; i < OP_COUNT_OF(prefixes); i++)
		if (!strncmp(path, prefixes[i], strlen(prefixes[i])))
			return true;
	return path[0] != '/';
}

struct opd_image *opd_anon_image(struct opd_images *images, const opd_maps *maps,
				 const struct op_record *record)
{
	const struct op_mmap *mmap = &record->mmap;

	if (!strcmp(mmap->path, images->vdso->stored.name))
		return images->vdso;

	const struct opd_mapping *old = opd_maps_find(maps, mmap->start);
	struct odb_image stored = {
		.name = mmap->path[0] == '[' ? mmap->path : "anon",
		.kind = ODB_IMAGE_ANON,
		.start = mmap->start,
		.size = mmap->size,
		.tgid = record->pid,
	};

	/* A JIT that flips a region between writable and executable announces it each time. */
	if (old && old->image->stored.kind == stored.kind &&
	    old->image->stored.tgid == stored.tgid && old->image->stored.start == stored.start &&
	    old->image->stored.size == stored.size)
		return old->image;
	return opd_images_add(images, &stored);
}
