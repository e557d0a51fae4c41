/* The versions of files that are known, each an image.
 *
 * A mapping's record names an inode, but inodes are rewritten and reused. The file that we find
 * afterwards is the one that was mapped if it has not changed since the mapping was made. */
#pragma once

#include "daemon/opd_image.h"

struct opd_versions {
	struct opd_images *images;
	uint64_t hash_seed;
	/* A user other than root gets a quarter. */
	size_t most_held;
	/* When one was last found that we did not know. */
	uint64_t news_at;
};

struct opd_mapped_file {
	const char *path;
	uint64_t key;
	struct opd_sighting sighting;
	uint64_t time;
	/* Its like are what a JIT maps twice, to write through one and run through the other. */
	bool may_be_scratch;
};

/** The result borrows @path, and fills it. */
struct opd_mapped_file opd_mapped_file_of(const struct op_record *record, char path[PATH_MAX]);

/** Whether the file that was found has the content that it had at @since. */
bool opd_version_is_unchanged(const struct opd_found *found, uint64_t since);

struct opd_version opd_version_found(const struct opd_mapped_file *file,
				     const struct opd_found *found, uint64_t checked_at);
struct opd_version opd_version_unknown(const struct opd_mapped_file *file);

/** Whether the keeper may come to need the file, and nothing holds it. */
bool opd_version_needs_holding(const struct opd_image *image);

/** What the store would know of an image for @file. */
struct odb_image opd_versions_stored(const struct opd_versions *versions,
				     const struct opd_mapped_file *file);

/** The image that a mapping must have got, going by earlier looks; or NULL. */
struct opd_image *opd_versions_known(const struct opd_versions *versions,
				     const struct opd_mapped_file *file);

/** The image of @version, or NULL. */
struct opd_image *opd_versions_same(const struct opd_versions *versions,
				    const struct opd_mapped_file *file,
				    const struct opd_version *version);

/** @image has been seen to be of @version. Takes *fd if the image needs holding. */
void opd_versions_accept(struct opd_versions *versions, struct opd_image *image,
			 const struct opd_version *version, int *fd);

/** Find or add the image of @version, and accept that. NULL if memory is short. */
struct opd_image *opd_versions_image(struct opd_versions *versions,
				     const struct opd_mapped_file *file,
				     const struct opd_version *version, int *fd);
