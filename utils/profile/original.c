#include "utils/profile/original.h"

#include <fcntl.h>

#include "libdb/odb_images.h"
#include "libop/base/cleanup.h"
#include "libop/base/file.h"
#include "libop/elf/identity.h"
#include "utils/profile/image_paths.h"
#include "utils/profile/oprofile_original.h"

/* Returns a descriptor of the file at @path if it has the content that ran. */
static int open_if_same(const struct odb_image *image, int dir_fd, const char *path)
{
	OP_AUTO(op_closep) int fd = op_open_regular(dir_fd, path);
	struct op_id id = { 0 };
	int err = fd < 0 ? fd : op_file_identity(fd, image->hash_seed, &id);

	if (err && err != -EINVAL && err != -ESTALE && err != -EFBIG)
		return err;
	return op_id_equal(id, image->id) ? op_take_fd(&fd) : -ESTALE;
}

const char *original_place(const struct profile *profile, const char *path, size_t number,
			   struct op_buffer *place)
{
	place->size = 0;
	if (!number)
		op_buffer_printf(place, "%s%s", profile->query.root ? profile->query.root : "",
				 path);
	OP_FOR_EACH (file, &profile->image_files)
		if (number && image_paths_match(*file, path) && !--number)
			op_buffer_printf(place, "%s", *file);
	return place->size ? op_buffer_text(place) : NULL;
}

/* The error is that of the first place. */
static int open_elsewhere(const struct profile *profile, const struct odb_image *image)
{
	OP_AUTO(op_buffer_free) struct op_buffer place = { 0 };
	const char *path;
	int err = -ENOENT;

	for (size_t i = 0; image->kind == ODB_IMAGE_FILE &&
			   (path = original_place(profile, image->name, i, &place));
	     i++) {
		int fd = open_if_same(image, AT_FDCWD, path);

		if (fd >= 0)
			return fd;
		err = i ? err : fd;
	}
	return err;
}

int original_open(const struct profile *profile, const struct odb_image *image,
		  struct op_error *error)
{
	OP_AUTO(op_buffer_free) struct op_buffer place = { 0 };
	int kept = -ENOENT;

	if (image->origin == ODB_FROM_OPROFILE)
		return oprofile_original_open(profile, image, &place, (struct op_warner){ 0 },
					      error);
	if (!op_id_is_set(image->id))
		return op_fail(error, -ESTALE,
			       "the recorder could not identify it: it had changed or gone, or was "
			       "too slow or too large to read");
	OP_FOR_EACH (dir_fd, &profile->image_dirs)
		if (kept == -ENOENT)
			kept = open_if_same(image, *dir_fd,
					    odb_kept_name(image->id, ODB_KEPT_FILE).text);
	if (kept >= 0)
		return kept;

	int fd = open_elsewhere(profile, image);

	if (fd >= 0)
		return fd;
	return op_fail(error, fd, "%s, and the original %s%s",
		       kept == -ENOENT	 ? "there is no copy of it"
		       : kept == -EACCES ? "its copy is private to the user who recorded it"
					 : "its copy in images/ is damaged",
		       fd == -ESTALE ? "has changed" : "cannot be read: ",
		       fd == -ESTALE ? "" : strerror(-fd));
}

struct op_binary_origin original_origin(const struct profile *profile,
					const struct odb_image *image, const char *path,
					struct op_warner warner)
{
	const struct profile_query *query = &profile->query;
	struct op_search search = { query->root, image->name, query->tap.take_file,
				    query->tap.context };

	return (struct op_binary_origin){ path, warner, search };
}
