#include "utils/profile/image_paths.h"

#include <fts.h>
#include <string.h>

#include "libop/base/cleanup.h"
#include "libop/base/parse.h"
#include "libop/base/text.h"

#define MODULE_SUFFIX ".ko"

/* The kernel turns each '-' in a module's name into '_'. */
static bool is_module(const char *file, const char *name)
{
	for (; *name; file++, name++)
		if (*file != *name && !(*file == '-' && *name == '_'))
			return false;
	return !strcmp(file, MODULE_SUFFIX);
}

bool image_paths_match(const char *path, const char *name)
{
	const char *slash = strrchr(path, '/');
	const char *file = slash ? slash + 1 : path;

	return !strcmp(file, op_base_name(name)) || is_module(file, name);
}

static int consider(struct profile *profile, const char *path)
{
	OP_FOR_EACH (image, &profile->sum.images) {
		if (image->kind == ODB_IMAGE_ANON || !image_paths_match(path, image->name))
			continue;

		const char *kept = op_pool_intern(&profile->sum.names, path);

		return kept && op_array_push(&profile->image_files, kept) ? 0 : -ENOMEM;
	}
	return 0;
}

/* Files before directories, so that the nearest is tried first. */
static int by_kind_and_name(const FTSENT **a, const FTSENT **b)
{
	int order = OP_COMPARE((*a)->fts_info == FTS_D, (*b)->fts_info == FTS_D);

	return order ? order : strcmp((*a)->fts_name, (*b)->fts_name);
}

static int search(struct profile *profile, char *directory, struct op_warner warner)
{
	FTS *walk = fts_open((char *[]){ directory, NULL },
			     FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR | FTS_NOSTAT | FTS_XDEV,
			     by_kind_and_name);
	/* That has the kernel's symbols, and below them every process. */
	bool is_flat = !strcmp(directory, "/proc");
	int err = 0;

	if (!walk)
		return errno == ENOMEM ? -ENOMEM : 0;
	for (FTSENT *entry; !err && (entry = fts_read(walk));) {
		if (!entry->fts_level && (entry->fts_info == FTS_DNR || entry->fts_info == FTS_NS))
			op_warn(&warner, "--image-path: cannot search %s: %s", directory,
				strerror(entry->fts_errno));
		else if (entry->fts_info == FTS_D && entry->fts_level && is_flat)
			fts_set(walk, entry, FTS_SKIP);
		else if (entry->fts_info != FTS_D && entry->fts_info != FTS_DP)
			err = consider(profile, entry->fts_path);
	}
	fts_close(walk);
	return err;
}

/* An archive of OProfile's has a module where --image-path found it, and needs that option again.
 */
static int search_archived_or_own(struct profile *profile, char *directory, struct op_warner warner)
{
	const char *archive = spec_single(profile->query.spec, SPEC_ARCHIVE, NULL);
	OP_AUTO(op_buffer_free) struct op_buffer archived = { 0 };

	if (!archive || *directory != '/')
		return search(profile, directory, warner);
	op_buffer_printf(&archived, "%s%s", archive, directory);
	if (access(op_buffer_text(&archived), F_OK) < 0)
		return search(profile, directory, warner);

	int err = search(profile, archived.data, warner);

	return err ? err : search(profile, directory, (struct op_warner){ 0 });
}

int image_paths_search(struct profile *profile, struct op_warner warner)
{
	if (!profile->query.image_paths)
		return 0;

	OP_AUTO(op_freep) char *copy = strdup(profile->query.image_paths);
	char *list = copy;
	int err = copy ? 0 : -ENOMEM;

	for (char *directory; !err && (directory = op_next_item(&list));)
		err = search_archived_or_own(profile, directory, warner);
	return err;
}
