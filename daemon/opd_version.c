#include "daemon/opd_version.h"

#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <xxhash.h>

#include "daemon/opd_anon.h"
#include "libop/base/cleanup.h"

struct opd_mapped_file opd_mapped_file_of(const struct op_record *record, char path[PATH_MAX])
{
	bool is_deleted = opd_mapped_path(record->mmap.path, path);

	return (struct opd_mapped_file){
		.path = path,
		.key = XXH3_64bits_withSeed(path, strlen(path), record->mmap.inode) | 1,
		.sighting = opd_sighting_of(record),
		.time = record->time,
		.may_be_scratch = opd_anon_is_memfd(path) ||
				  (is_deleted && (record->mmap.flags & MAP_SHARED)),
	};
}

static bool is_version_of(const struct opd_image *image, const struct opd_mapped_file *file)
{
	return image->version.sighting.inode == file->sighting.inode &&
	       image->version.sighting.device == file->sighting.device &&
	       !strcmp(image->stored.name, file->path);
}

struct opd_image *opd_versions_known(const struct opd_versions *versions,
				     const struct opd_mapped_file *file)
{
	struct opd_image *image = op_map_get(&versions->images->by_key, file->key);

	for (; image; image = image->older)
		if (!image->version.is_unknown && !image->version.has_lookalikes &&
		    image->version.since <= file->time && file->time <= image->version.checked_at &&
		    is_version_of(image, file))
			break;
	return image;
}

struct opd_image *opd_versions_same(const struct opd_versions *versions,
				    const struct opd_mapped_file *file,
				    const struct opd_version *version)
{
	struct opd_image *image = op_map_get(&versions->images->by_key, file->key);

	for (; image; image = image->older)
		if (image->version.is_unknown == version->is_unknown &&
		    is_version_of(image, file) &&
		    !memcmp(&image->version.stamp, &version->stamp, sizeof(version->stamp)))
			break;
	return image;
}

struct odb_image opd_versions_stored(const struct opd_versions *versions,
				     const struct opd_mapped_file *file)
{
	return (struct odb_image){ .name = file->path,
				   .kind = ODB_IMAGE_FILE,
				   .hash_seed = versions->hash_seed };
}

bool opd_version_needs_holding(const struct opd_image *image)
{
	return image->fd < 0 &&
	       (image->keeping == OPD_UNKEPT || image->keeping == OPD_KEEPING_FAILED);
}

static bool may_hold(const struct opd_versions *versions, uint32_t owner)
{
	const struct opd_images *images = versions->images;
	const struct opd_image *image;
	size_t theirs = 0;

	if (owner && images->held_count >= versions->most_held / 4)
		LIST_FOREACH (image, &images->held, held_link)
			theirs += image->version.stamp.owner == owner;
	return images->held_count < versions->most_held && theirs < versions->most_held / 4;
}

void opd_versions_accept(struct opd_versions *versions, struct opd_image *image,
			 const struct opd_version *version, int *fd)
{
	uint64_t checked_at = MAX(image->version.checked_at, version->checked_at);
	uint64_t fingerprint =
		image->version.fingerprint ? image->version.fingerprint : version->fingerprint;

	image->version = *version;
	image->version.fingerprint = fingerprint;
	image->version.checked_at = checked_at;
	if (image->keeping == OPD_KEEPING_FAILED)
		image->keeping = OPD_UNKEPT;
	if (opd_version_needs_holding(image) && *fd >= 0 &&
	    may_hold(versions, version->stamp.owner))
		opd_images_hold_file(versions->images, image, op_take_fd(fd));
}

struct opd_image *opd_versions_image(struct opd_versions *versions,
				     const struct opd_mapped_file *file,
				     const struct opd_version *version, int *fd)
{
	struct opd_image *image = opd_versions_same(versions, file, version);

	if (!image) {
		struct odb_image stored = opd_versions_stored(versions, file);

		image = opd_images_add_keyed(versions->images, &stored, file->key);
		if (!image)
			return NULL;
		if (!version->is_unknown && !version->is_scratch) {
			image->keeping = OPD_UNKEPT;
			versions->news_at = version->checked_at;
		}
	}
	opd_versions_accept(versions, image, version, fd);
	return image;
}

struct opd_version opd_version_unknown(const struct opd_mapped_file *file)
{
	return (struct opd_version){ .sighting = file->sighting,
				     .checked_at = file->time,
				     .is_unknown = true };
}

struct opd_version opd_version_found(const struct opd_mapped_file *file,
				     const struct opd_found *found, uint64_t checked_at)
{
	return (struct opd_version){ .sighting = file->sighting,
				     .stamp = found->stamp,
				     .since = opd_file_time(found->stamp.changed),
				     .checked_at = checked_at,
				     .has_lookalikes = found->has_lookalikes };
}

/* Anyone can set the time of modification back, so any change may have been a write. But a running
 * program cannot be written to, and unlinking leaves the content alone. */
bool opd_version_is_unchanged(const struct opd_found *found, uint64_t since)
{
	if (found->is_running || !found->stamp.links)
		return opd_file_time(found->stamp.modified) <= since &&
		       opd_file_time(found->stamp.born) <= since;
	return opd_file_time(found->stamp.changed) <= since;
}
