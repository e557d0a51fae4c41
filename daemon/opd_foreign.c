#include "daemon/opd_foreign.h"

#include <string.h>
#include <xxhash.h>

#include "daemon/opd_anon.h"
#include "libop/base/cleanup.h"
#include "libop/base/text.h"

static uint64_t key_of(const struct op_mmap *mmap)
{
	uint64_t inode = op_hash_mix((uint64_t)mmap->major << 32 | mmap->minor, mmap->inode);
	uint64_t seed = XXH3_64bits_withSeed(mmap->build_id.data, mmap->build_id.size,
					     op_hash_mix(inode, mmap->generation));

	return XXH3_64bits_withSeed(mmap->path, strlen(mmap->path), seed) | 1;
}

struct opd_image *opd_foreign_image(const struct opd_foreign *foreign, struct opd_images *images,
				    uint64_t hash_seed, const struct op_record *record)
{
	uint64_t key = key_of(&record->mmap);
	struct opd_image *image = op_map_get(&images->by_key, key);
	char path[PATH_MAX];
	uint64_t inode;

	if (image)
		return image;
	opd_mapped_path(record->mmap.path, path);
	image = opd_images_add_keyed(images,
				     &(struct odb_image){ path, .hash_seed = hash_seed,
							  .kind = opd_anon_is_vdso(path)
									  ? ODB_IMAGE_VDSO
									  : ODB_IMAGE_FILE },
				     key);
	if (!opd_image_hold(image))
		return NULL;

	OP_AUTO(op_closep) int fd = foreign->open(foreign->context, &record->mmap);

	image->version.is_unknown = fd < 0 || opd_stamp_file(fd, &image->version.stamp, &inode);
	image->version.is_held_only = true;
	image->version.sighting.offset = record->mmap.offset;
	if (!image->version.is_unknown) {
		image->keeping = OPD_UNKEPT;
		opd_images_hold_file(images, image, op_take_fd(&fd));
	}
	return image;
}

void opd_foreign_let_go(struct opd_images *images)
{
	while (!LIST_EMPTY(&images->held))
		close(opd_images_take_file(images, LIST_FIRST(&images->held)));
}

static bool is_named(const struct opd_image *image, const char *comm)
{
	return image && !strncmp(op_base_name(image->stored.name), comm, ODB_COMM_SIZE - 1);
}

bool opd_foreign_is_program(const struct opd_procs *procs, const struct opd_proc *proc,
			    const struct opd_image *image)
{
	const struct opd_thread *leader = op_map_get(&procs->threads, proc->tgid);

	if (image->stored.kind != ODB_IMAGE_FILE)
		return false;
	return !proc->application || (leader && is_named(image, leader->comm) &&
				      !is_named(proc->application, leader->comm));
}
