#include "daemon/opd_image.h"

#include <errno.h>
#include <string.h>

#include "libop/base/cleanup.h"
#include "libop/base/clock.h"
#include "libop/base/parse.h"

#define IDLE_FILE_LIFETIME (600 * OP_SECOND)

enum { MOST_IDLE_FILES = 2048 };

static struct opd_image *add_stand_in(struct opd_images *images, enum odb_image_kind kind,
				      const char *name)
{
	return opd_image_hold(
		opd_images_add(images, &(struct odb_image){ .name = name, .kind = kind }));
}

int opd_images_init(struct opd_images *images, size_t counter_count, const char *filter)
{
	OP_AUTO(op_freep) char *copy = strdup(filter);
	char *list = *filter ? copy : NULL;

	if (!copy)
		return -ENOMEM;
	images->counter_count = counter_count;
	images->has_filter = list;
	for (const char *path; (path = op_next_item(&list));)
		if (!op_pool_intern(&images->filter, path))
			return -ENOMEM;
	images->unknown = add_stand_in(images, ODB_IMAGE_UNKNOWN, "[unknown]");
	images->cut = add_stand_in(images, ODB_IMAGE_CUT, ODB_CUT_NAME);
	images->blocked = add_stand_in(images, ODB_IMAGE_WAIT, "[blocked]");
	images->runnable = add_stand_in(images, ODB_IMAGE_WAIT, "[waiting for a CPU]");
	images->vdso = add_stand_in(images, ODB_IMAGE_VDSO, OPD_VDSO_NAME);
	return images->unknown && images->cut && images->blocked && images->runnable && images->vdso
		       ? 0
		       : -ENOMEM;
}

void opd_images_free(struct opd_images *images)
{
	for (struct opd_image *image = LIST_FIRST(&images->all), *next; image; image = next) {
		next = LIST_NEXT(image, link);
		free(image);
	}
	op_map_free(&images->by_key);
	op_pool_free(&images->filter);
}

struct opd_image *opd_images_add(struct opd_images *images, const struct odb_image *stored)
{
	size_t size = sizeof(struct opd_image) + images->counter_count * sizeof(uint32_t);
	size_t name_size = strlen(stored->name) + 1;
	struct opd_image *image = calloc(1, size + name_size);

	if (!image)
		return NULL;
	image->stored = *stored;
	image->fd = -1;
	image->stored.name = memcpy((char *)image + size, stored->name, name_size);
	image->is_listed = op_pool_find(&images->filter, stored->name);
	LIST_INSERT_HEAD(&images->all, image, link);
	images->count++;
	return image;
}

struct opd_image *opd_images_add_keyed(struct opd_images *images, const struct odb_image *stored,
				       uint64_t key)
{
	struct opd_image *older = op_map_get(&images->by_key, key);
	struct opd_image *image = opd_images_add(images, stored);

	if (!image || op_map_put(&images->by_key, key, image))
		return NULL;
	image->key = key;
	image->older = older;
	return image;
}

void opd_images_hold_file(struct opd_images *images, struct opd_image *image, int fd)
{
	image->fd = fd;
	LIST_INSERT_HEAD(&images->held, image, held_link);
	images->held_count++;
}

int opd_images_take_file(struct opd_images *images, struct opd_image *image)
{
	if (image->fd >= 0) {
		LIST_REMOVE(image, held_link);
		images->held_count--;
	}
	return op_take_fd(&image->fd);
}

bool opd_images_mark_stale(struct opd_images *images, uint64_t now)
{
	struct opd_image *image;
	size_t idle_files = 0;
	bool any = false;

	LIST_FOREACH (image, &images->all, link) {
		if (image->users || image->fd >= 0)
			continue;
		if (image->key && image->version.checked_at + IDLE_FILE_LIFETIME > now &&
		    ++idle_files <= MOST_IDLE_FILES)
			continue;
		image->is_stale = any = true;
	}
	return any;
}

static void unchain(struct opd_images *images, struct opd_image *image)
{
	struct opd_image *newer = op_map_get(&images->by_key, image->key);

	if (newer == image && image->older) {
		op_map_put(&images->by_key, image->key, image->older);
	} else if (newer == image) {
		op_map_remove(&images->by_key, image->key);
	} else {
		while (newer->older != image)
			newer = newer->older;
		newer->older = image->older;
	}
}

void opd_images_sweep(struct opd_images *images)
{
	for (struct opd_image *image = LIST_FIRST(&images->all), *next; image; image = next) {
		next = LIST_NEXT(image, link);
		if (!image->is_stale)
			continue;
		if (image->key)
			unchain(images, image);
		opd_image_release(image->replaced.image);
		LIST_REMOVE(image, link);
		images->count--;
		free(image);
	}
}

void opd_images_forget_handles(struct opd_images *images)
{
	struct opd_image *image;

	LIST_FOREACH (image, &images->all, link)
		memset(image->handles, 0, images->counter_count * sizeof(*image->handles));
}
