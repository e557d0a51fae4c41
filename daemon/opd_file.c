#include "daemon/opd_file.h"

#include <limits.h>
#include <signal.h>
#include <string.h>
#include <sys/sysmacros.h>
#include <xxhash.h>

#include "libop/base/cleanup.h"
#include "libop/base/clock.h"
#include "libop/base/text.h"

#define DELETED_SUFFIX " (deleted)"
#define LONGEST_WAIT OP_SECOND

struct mapped_file {
	char path[PATH_MAX];
	uint64_t key;
	struct opd_sighting sighting;
	uint64_t time;
};

struct find_job {
	struct op_job job;
	struct mapped_file file;
	struct opd_found found;
	bool is_found;
	/* Its owner gave up waiting. */
	bool is_abandoned;
};

static void describe(const struct op_record *record, struct mapped_file *file)
{
	const struct op_mmap *mmap = &record->mmap;
	size_t length = strnlen(mmap->path, sizeof(file->path) - 1);
	size_t suffix = strlen(DELETED_SUFFIX);

	if (length > suffix && !strcmp(mmap->path + length - suffix, DELETED_SUFFIX))
		length -= suffix;
	op_text_fill(file->path, length + 1, mmap->path);
	file->sighting = (struct opd_sighting){
		.device = makedev(mmap->major, mmap->minor),
		.inode = mmap->inode,
		.pid = record->pid,
		.start = mmap->start,
		.end = mmap->start + mmap->size,
	};
	file->key = XXH3_64bits_withSeed(file->path, length, mmap->inode) | 1;
	file->time = record->time;
}

static bool is_version_of(const struct opd_image *image, const struct mapped_file *file)
{
	return image->version.sighting.inode == file->sighting.inode &&
	       image->version.sighting.device == file->sighting.device &&
	       !strcmp(image->stored.name, file->path);
}

static void run_find(struct op_job *job)
{
	struct find_job *find = (struct find_job *)job;
	OP_AUTO(op_closep) int fd = opd_locate(find->file.path, &find->file.sighting, &find->found);

	find->is_found = fd >= 0;
}

static void finish_find(struct op_job *job)
{
	if (((struct find_job *)job)->is_abandoned)
		free(job);
}

static bool find_waiting(struct op_worker *finder, const struct mapped_file *file,
			 struct opd_found *found)
{
	struct find_job *find = op_worker_collect(finder) ? NULL : malloc(sizeof(*find));

	if (!find)
		return false;
	*find = (struct find_job){ .job = { .run = run_find, .finish = finish_find },
				   .file = *file };
	op_worker_submit(finder, &find->job);
	if (!op_worker_wait(finder, 0, LONGEST_WAIT)) {
		find->is_abandoned = true;
		return false;
	}

	bool is_found = find->is_found;

	*found = find->found;
	free(find);
	return is_found;
}

/* A file's wall-clock time on our clock. One in the future shows a skewed clock, not a change. */
static uint64_t when(uint64_t wall_time)
{
	uint64_t offset = op_clock_offset(CLOCK_REALTIME);

	return wall_time < offset || wall_time - offset > op_now() ? 0 : wall_time - offset;
}

/* Find the file, with the content that was mapped. */
static bool find_unchanged(struct opd_files *files, const struct mapped_file *file,
			   struct opd_found *found)
{
	OP_AUTO(op_closep) int fd = opd_locate_cached(file->path, &file->sighting, found);

	if (fd >= 0 && when(found->stamp.changed) <= file->time)
		return true;
	/* With the process gone, its path was the only way. */
	if (fd != -EAGAIN && kill((pid_t)file->sighting.pid, 0) < 0 && errno == ESRCH)
		return false;
	if (!find_waiting(files->finder, file, found) || found->is_doubtful)
		return false;
	/* Unlinking is a change that leaves the content alone. No other can be told from a write,
	 * since anyone can set the time of modification back. */
	if (found->is_unlinked)
		return when(found->stamp.modified) <= file->time &&
		       when(found->stamp.born) <= file->time;
	return when(found->stamp.changed) <= file->time;
}

static struct opd_image *known_version(const struct opd_files *files,
				       const struct mapped_file *file)
{
	struct opd_image *image = op_map_get(&files->images->by_key, file->key);

	for (; image; image = image->older)
		if (!image->version.is_unknown && !image->version.has_lookalikes &&
		    image->version.since <= file->time && file->time <= image->version.checked_at &&
		    is_version_of(image, file))
			break;
	return image;
}

static struct opd_image *checked_version(struct opd_files *files, const struct mapped_file *file)
{
	struct opd_version version = { .sighting = file->sighting, .checked_at = file->time };
	struct opd_found found;

	if (files->finder)
		version.checked_at = op_now();
	version.is_unknown = !files->finder || !find_unchanged(files, file, &found);
	if (!version.is_unknown) {
		version.stamp = found.stamp;
		version.has_lookalikes = found.has_lookalikes;
		version.since = when(found.stamp.changed);
	}

	struct opd_image *image = op_map_get(&files->images->by_key, file->key);

	for (; image; image = image->older)
		if (image->version.is_unknown == version.is_unknown && is_version_of(image, file) &&
		    !memcmp(&image->version.stamp, &version.stamp, sizeof(version.stamp)))
			break;
	if (!image) {
		struct odb_image stored = { .name = file->path,
					    .kind = ODB_IMAGE_FILE,
					    .hash_seed = files->hash_seed };

		image = opd_images_add_keyed(files->images, &stored, file->key);
		if (!image)
			return NULL;
		image->keeping = version.is_unknown ? OPD_KEPT : OPD_UNKEPT;
	}
	image->version = version;
	return image;
}

struct opd_image *opd_files_image(struct opd_files *files, const struct op_record *record)
{
	struct mapped_file file;

	describe(record, &file);

	struct opd_image *image = known_version(files, &file);

	if (!image)
		image = checked_version(files, &file);
	if (!image)
		return NULL;
	/* The newest mapping is the likeliest to be there still when the keeper comes. */
	image->version.sighting = file.sighting;
	if (image->keeping == OPD_KEEPING_FAILED)
		image->keeping = OPD_UNKEPT;
	return image;
}
