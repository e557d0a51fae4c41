#include "utils/oparchive/binaries.h"

#include <fcntl.h>

#include "libdb/odb_images.h"
#include "libdb/odb_jit.h"
#include "libop/base/cleanup.h"
#include "libop/base/file.h"
#include "utils/profile/oprofile_original.h"
#include "utils/profile/original.h"
#include "utils/profile/path.h"

#define NO_HOME "another file has its place, or that would be outside"

enum { LARGEST_KALLSYMS = 1 << 30 };

struct copier {
	struct archive *archive;
	const struct profile *profile;
	struct op_warner warner;
	/* The JIT logs that have been dealt with. */
	odb_ids logs;
};

static void copier_free(struct copier *copier)
{
	odb_ids_free(&copier->logs);
}

/* @home, or NULL if a file there would be taken for a part of the store. */
static const char *outside_store(const char *home)
{
	OP_AUTO(op_freep) char *tidy = home ? path_tidy(home) : NULL;

	return !tidy || !strncmp(tidy, ARCHIVE_SAMPLES, strlen(ARCHIVE_SAMPLES)) ||
			       !strncmp(tidy, ARCHIVE_IMAGES, strlen(ARCHIVE_IMAGES))
		       ? NULL
		       : home;
}

static const char *kept_home(struct op_id id, enum odb_kept_kind kind, struct op_buffer *home)
{
	op_buffer_printf(home, ARCHIVE_IMAGES "/%s", odb_kept_name(id, kind).text);
	return op_buffer_text(home);
}

static void list_open_file(struct archive *archive, int fd)
{
	OP_AUTO(op_freep) char *path = op_path_of(fd);

	if (path)
		archive_list(archive, path);
}

/* From the first images/ that has it. */
static int copy_kept(const struct copier *copier, struct op_id id, enum odb_kept_kind kind)
{
	OP_AUTO(op_buffer_free) struct op_buffer home = { 0 };
	OP_AUTO(op_closep) int fd = -ENOENT;

	OP_FOR_EACH (dir_fd, &copier->profile->image_dirs)
		if (fd == -ENOENT)
			fd = op_open_regular(*dir_fd, odb_kept_name(id, kind).text);
	if (fd < 0)
		return fd;
	list_open_file(copier->archive, fd);
	return archive_copy(copier->archive, fd, kept_home(id, kind, &home), NULL);
}

/* Reports take the one in images/, which can hold any number of versions, and any name. */
static int copy_file(const struct copier *copier, const struct odb_image *image)
{
	OP_AUTO(op_buffer_free) struct op_buffer home = { 0 };
	struct op_error why;
	OP_AUTO(op_closep) int fd = original_open(copier->profile, image, &why);
	bool has_path = image->kind == ODB_IMAGE_FILE;

	if (fd < 0) {
		bool is_shed =
			op_id_is_set(image->id) && !copy_kept(copier, image->id, ODB_KEPT_SYMBOLS);

		op_warn(&copier->warner, "the archive %s %s: %s",
			is_shed ? "has only the symbols of" : "lacks", image->name, why.message);
		return 0;
	}
	if (has_path)
		archive_list(copier->archive, image->name);
	list_open_file(copier->archive, fd);
	return archive_copy(copier->archive, fd, kept_home(image->id, ODB_KEPT_FILE, &home),
			    has_path ? outside_store(image->name) : NULL);
}

/* The running kernel's claims to be empty. */
static int copy_kallsyms(struct archive *archive, const char *path)
{
	OP_AUTO(op_buffer_free) struct op_buffer text = { 0 };
	int err = op_read_file(AT_FDCWD, path, LARGEST_KALLSYMS, &text);
	struct op_companion file = { .bytes = op_cursor_over(text.data, text.size),
				     .homes = { ODB_KERNEL_NAME } };

	return err || archive_add(archive, &file) ? err : -EEXIST;
}

/* OProfile knows a file only by its path. */
static int copy_oprofile_file(const struct copier *copier, const struct odb_image *image)
{
	OP_AUTO(op_buffer_free) struct op_buffer place = { 0 };
	OP_AUTO(op_buffer_free) struct op_buffer module = { 0 };
	struct op_error why;
	OP_AUTO(op_closep)
	int fd = oprofile_original_open(copier->profile, image, &place, (struct op_warner){ 0 },
					&why);
	const char *path = op_buffer_text(&place);

	if (fd < 0) {
		op_warn(&copier->warner, "the archive lacks %s: %s", image->name, why.message);
		return 0;
	}
	archive_list(copier->archive, path);
	if (!strcmp(image->name, ODB_KERNEL_NAME))
		return copy_kallsyms(copier->archive, path);
	if (image->kind != ODB_IMAGE_MODULE)
		return archive_copy(copier->archive, fd, outside_store(image->name), NULL);
	op_buffer_printf(&module, OPROFILE_MODULE_HOME, image->name);
	return archive_copy(copier->archive, fd, op_buffer_text(&module), NULL);
}

static struct op_id parent_of(const struct profile *profile, struct op_id log)
{
	struct op_id parent = { 0 };

	OP_FOR_EACH (dir_fd, &profile->image_dirs)
		if (!op_id_is_set(parent))
			parent = odb_jit_parent(*dir_fd, log);
	return parent;
}

/* A forked process has the names of its parent. A JIT need not have named anything. */
static int copy_logs(struct copier *copier, struct op_id id)
{
	for (; op_id_is_set(id); id = parent_of(copier->profile, id)) {
		size_t known = copier->logs.count;
		uint32_t number;

		if (op_set_intern(&copier->logs, &id, &number))
			return -ENOMEM;

		int err = number < known ? -ENOENT : copy_kept(copier, id, ODB_KEPT_JIT);

		if (err)
			return err == -ENOENT ? 0 : err;
	}
	return 0;
}

static int copy_image(struct copier *copier, const struct odb_image *image)
{
	if (image->origin == ODB_FROM_OPROFILE)
		return image->kind == ODB_IMAGE_ANON ? 0 : copy_oprofile_file(copier, image);
	switch (image->kind) {
	case ODB_IMAGE_FILE:
	case ODB_IMAGE_VDSO:
		return copy_file(copier, image);
	case ODB_IMAGE_KERNEL:
	case ODB_IMAGE_MODULE:
		return op_id_is_set(image->id) ? copy_kept(copier, image->id, ODB_KEPT_SYMBOLS) : 0;
	case ODB_IMAGE_ANON:
		return copy_logs(copier, image->id);
	default:
		return 0;
	}
}

int binaries_add(struct archive *archive, const struct profile *profile, struct op_warner warner)
{
	const struct odb_samples *sum = &profile->sum;
	OP_AUTO(copier_free) struct copier copier = { archive, profile, .warner = warner };
	OP_AUTO(op_freep) bool *has_frames = calloc(sum->images.count + 1, sizeof(*has_frames));

	if (!has_frames)
		return -ENOMEM;
	OP_FOR_EACH (frame, &sum->frames)
		has_frames[frame->image] = true;
	/* Backwards, so that a path goes to the last version that appeared. */
	for (size_t i = sum->images.count; i-- && !archive->failure;) {
		const struct odb_image *image = &sum->images.items[i];
		int err = has_frames[i] ? copy_image(&copier, image) : 0;

		if (err == -ENOMEM)
			return err;
		if (err)
			op_warn(&warner, "the archive lacks the names of %s: %s", image->name,
				err == -EEXIST ? NO_HOME : strerror(-err));
	}
	return 0;
}

int binaries_find_companions(const struct profile *profile, struct namer *namer)
{
	op_source_frames calls = { 0 };
	int err = 0;

	for (uint32_t i = 0; err != -ENOMEM && i < profile->sum.frames.count; i++) {
		const struct frame_name *name = namer_frame(namer, i);
		const char *variable;

		err = name ? namer_calls(namer, &name->place, &calls) : -ENOMEM;
		if (!err && !name->place.function_size)
			err = namer_variable(namer, i, &variable);
	}
	op_array_free(&calls);
	return err == -ENOMEM ? err : 0;
}

void binaries_add_companion(struct archive *archive, const struct op_companion *file,
			    struct op_warner warner)
{
	struct op_companion placed = *file;

	for (size_t i = 0; i < OP_COUNT_OF(placed.homes); i++)
		placed.homes[i] = outside_store(placed.homes[i]);
	archive_list(archive, file->path);
	if (!archive_add(archive, &placed))
		op_warn(&warner, "the archive lacks %s: " NO_HOME, file->path);
}
