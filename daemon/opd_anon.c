#include "daemon/opd_anon.h"

#include <string.h>
#include <sys/param.h>

#include "daemon/opd_jit.h"
#include "libop/base/cleanup.h"

#define MEMFD_PREFIX "/memfd:"

bool opd_anon_matches(const char *path)
{
	/* The kernel's names for plain, huge, shared and System V anonymous memory. */
	static const char *const prefixes[] = { "//", "/anon_hugepage", "/dev/zero", "/SYSV" };

	for (size_t i = 0; i < OP_COUNT_OF(prefixes); i++)
		if (!strncmp(path, prefixes[i], strlen(prefixes[i])))
			return true;
	return path[0] != '/';
}

bool opd_anon_is_memfd(const char *path)
{
	return !strncmp(path, MEMFD_PREFIX, strlen(MEMFD_PREFIX));
}

bool opd_anon_is_vdso(const char *path)
{
	return !strcmp(path, OPD_VDSO_NAME);
}

struct opd_image *opd_anon_vdso(struct opd_images *images, const struct op_record *record)
{
	struct odb_image stored = images->vdso->stored;

	if (record->mmap.start > UINT32_MAX || !images->keeps_code)
		return images->vdso;
	/* A 32-bit process has another. */
	stored.id = (struct op_id){ 0 };

	struct opd_image *image = opd_images_add(images, &stored);

	if (image)
		image->keeping = OPD_UNKEPT;
	return image;
}

/* The mapping of one file that lies within @start and @end, or did before anonymous memory. */
static struct opd_mapping file_beneath(const opd_maps *maps, uint64_t start, uint64_t end)
{
	struct opd_mapping found = { 0 };

	for (size_t i = opd_maps_search(maps, start); i < maps->count && maps->items[i].start < end;
	     i++) {
		struct opd_mapping old = maps->items[i];

		if (old.image->stored.kind == ODB_IMAGE_ANON)
			old = old.image->replaced;
		if (!old.image || old.image->stored.kind != ODB_IMAGE_FILE ||
		    old.image->version.is_unknown || old.image->version.is_held_only ||
		    old.start >= end || old.end <= start)
			continue;
		if (!found.image) {
			found = old;
			found.start = MAX(start, old.start);
			found.offset += found.start - old.start;
		}
		if (old.image == found.image &&
		    old.offset - old.start == found.offset - found.start)
			found.end = MIN(end, MAX(old.end, found.end));
	}
	return found;
}

static struct opd_image *add_region(struct opd_images *images, const struct opd_proc *proc,
				    struct odb_image stored, struct opd_mapping replaced)
{
	stored.tgid = proc->tgid;
	stored.id = proc->jit ? proc->jit->facts.id : (struct op_id){ 0 };

	struct opd_image *image = opd_images_add(images, &stored);

	if (image && replaced.image) {
		image->replaced = replaced;
		image->keeping = OPD_UNKEPT;
		opd_image_hold(replaced.image);
	}
	return image;
}

struct opd_image *opd_anon_image(struct opd_images *images, const struct opd_proc *proc,
				 const struct op_record *record)
{
	const struct op_mmap *mmap = &record->mmap;
	const struct opd_mapping *old = opd_maps_find(&proc->maps, mmap->start);
	struct odb_image stored = {
		.name = mmap->path[0] == '[' ? mmap->path : "anon",
		.kind = ODB_IMAGE_ANON,
		.start = mmap->start,
		.size = mmap->size,
	};
	struct opd_mapping replaced =
		file_beneath(&proc->maps, mmap->start, mmap->start + mmap->size);

	/* A JIT that flips a region between writable and executable announces it each time. */
	if (old && !replaced.image && old->image->stored.kind == stored.kind &&
	    old->image->stored.tgid == record->pid && old->image->stored.start == stored.start &&
	    old->image->stored.size == stored.size)
		return old->image;
	return add_region(images, proc, stored, replaced);
}

void opd_anon_separate(struct opd_images *images, struct opd_proc *child)
{
	opd_maps_unshare(&child->maps);
	OP_FOR_EACH (mapping, &child->maps) {
		struct opd_image *inherited = mapping->image;

		if (inherited->stored.kind != ODB_IMAGE_ANON)
			continue;

		struct opd_image *own =
			add_region(images, child, inherited->stored, inherited->replaced);

		if (!own) {
			opd_maps_clear(&child->maps);
			return;
		}
		mapping->image = opd_image_hold(own);
		opd_image_release(inherited);
	}
}
