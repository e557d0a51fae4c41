#include "utils/profile/oprofile_original.h"

#include <fcntl.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "libop/base/cleanup.h"
#include "libop/base/clock.h"
#include "libop/base/file.h"
#include "utils/profile/original.h"

#define UNNAMED_KERNEL "no-vmlinux"

static bool is_of(const struct oprofile_file *file, const struct odb_image *image)
{
	return !strcmp(file->image, image->name);
}

/* A time of 0 is not known. Some machines kept only 32 bits of it. */
static bool has_recorded_time(const struct profile *profile, const struct odb_image *image, int fd)
{
	struct stat status;

	if (image->kind == ODB_IMAGE_ANON || fstat(fd, &status))
		return true;
	OP_FOR_EACH (file, &profile->oprofile_files)
		if (is_of(file, image) && file->image_modified &&
		    (uint32_t)file->image_modified != (uint32_t)status.st_mtime)
			return false;
	return true;
}

static bool is_of_this_boot(const struct profile *profile, const struct odb_image *image)
{
	uint64_t booted = (op_clock(CLOCK_REALTIME) - op_clock(CLOCK_BOOTTIME)) / OP_SECOND;

	OP_FOR_EACH (file, &profile->oprofile_files)
		if (is_of(file, image) && file->written < booted)
			return false;
	return true;
}

static const char *place_of(const struct profile *profile, const struct odb_image *image,
			    size_t number, struct op_buffer *place)
{
	if (number || image->kind != ODB_IMAGE_MODULE)
		return original_place(profile, image->name, number, place);
	place->size = 0;
	op_buffer_printf(place, "%s" OPROFILE_MODULE_HOME,
			 profile->query.root ? profile->query.root : "", image->name);
	return op_buffer_text(place);
}

/* Returns a descriptor of what is at @path, or -errno. */
static int open_place(const struct profile *profile, const struct odb_image *image, size_t number,
		      const char *path)
{
	bool is_running_kernel = !number && !strcmp(path, ODB_KERNEL_NAME);

	return is_running_kernel && !is_of_this_boot(profile, image)
		       ? -ESTALE
		       : op_open_regular(AT_FDCWD, path);
}

static int explain(const struct odb_image *image, int code, struct op_error *error)
{
	if (code == -ESTALE)
		return op_fail(
			error, code,
			"OProfile did not save the kernel's symbols, and the session is older "
			"than this boot; if the kernel is the same, give --image-path=/proc");
	if (image->kind != ODB_IMAGE_MODULE)
		return op_fail(error, code, "it cannot be read (%s); try --root or --image-path",
			       strerror(-code));
	return op_fail(error, code, "%s",
		       strcmp(image->name, UNNAMED_KERNEL)
			       ? "give the directory of its module's file with --image-path"
			       : "it was recorded with --no-vmlinux");
}

static int open_noting(const char *path, struct op_buffer *place)
{
	place->size = 0;
	op_buffer_printf(place, "%s", path);
	return place->failed ? -ENOMEM : op_open_regular(AT_FDCWD, path);
}

int oprofile_original_open(const struct profile *profile, const struct odb_image *image,
			   struct op_buffer *place, struct op_warner warner, struct op_error *error)
{
	size_t changed = SIZE_MAX;
	const char *path;
	int err = -ENOENT;

	if (image->kind == ODB_IMAGE_ANON) {
		int fd = open_noting(image->name, place);

		return fd < 0 ? op_fail_system(error, fd, "it cannot be read") : fd;
	}
	for (size_t i = 0; (path = place_of(profile, image, i, place)); i++) {
		OP_AUTO(op_closep) int fd = open_place(profile, image, i, path);

		if (fd >= 0 && has_recorded_time(profile, image, fd)) {
			if (!i && !strcmp(path, ODB_KERNEL_NAME))
				op_warn(&warner, "the kernel's names are those of the running one, "
						 "since OProfile did not save them");
			return op_take_fd(&fd);
		}
		if (fd >= 0)
			changed = MIN(changed, i);
		else if (!i)
			err = fd;
	}
	if (changed == SIZE_MAX || !(path = place_of(profile, image, changed, place)))
		return explain(image, err, error);
	op_warn(&warner,
		"%s was modified at another time than the file that was sampled, so its names may "
		"be wrong",
		path);
	err = op_open_regular(AT_FDCWD, path);
	return err < 0 ? explain(image, err, error) : err;
}
