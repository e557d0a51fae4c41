#include "libdb/oprofile/listing.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "libdb/oprofile/name.h"
#include "libop/base/cleanup.h"
#include "libop/base/file.h"

typedef OP_ARRAY(const char *) path_list;

static bool is_directory(int dir_fd, const char *name, int flags)
{
	struct stat status;

	return !fstatat(dir_fd, name, &status, flags) && S_ISDIR(status.st_mode);
}

bool odb_oprofile_is_in(int dir_fd)
{
	return is_directory(dir_fd, ODB_OPROFILE_FILES, 0) ||
	       is_directory(dir_fd, ODB_OPROFILE_MODULES, 0);
}

void odb_oprofile_listing_free(struct odb_oprofile_listing *listing)
{
	op_array_free(&listing->paths);
	op_pool_free(&listing->strings);
}

/* A link is not followed into a directory, so there are no loops. */
static int list_one(const struct odb_session *session, const char *directory,
		    struct odb_oprofile_listing *listing, path_list *waiting)
{
	OP_AUTO(op_closedirp) DIR *dir = op_list_directory(session->dir_fd, directory);
	OP_AUTO(op_buffer_free) struct op_buffer text = { 0 };

	if (!dir && errno != ENOENT)
		op_warn(&session->warner, "skipping %s/%s: %s", session->path, directory,
			strerror(errno));
	for (const struct dirent *entry; dir && (entry = readdir(dir));) {
		if (!strcmp(entry->d_name, ".") || !strcmp(entry->d_name, ".."))
			continue;
		text.size = 0;
		op_buffer_printf(&text, "%s/%s", directory, entry->d_name);

		const char *path = op_pool_intern(&listing->strings, op_buffer_text(&text));

		if (text.failed || !path ||
		    !(is_directory(dirfd(dir), entry->d_name, AT_SYMLINK_NOFOLLOW)
			      ? op_array_push(waiting, path)
			      : op_array_push(&listing->paths, path)))
			return -ENOMEM;
	}
	return 0;
}

static int by_bytes(const void *a, const void *b)
{
	return strcmp(*(const char *const *)a, *(const char *const *)b);
}

int odb_oprofile_list(const struct odb_session *session, const char *top,
		      struct odb_oprofile_listing *listing)
{
	path_list waiting = { 0 };
	int err = list_one(session, top, listing, &waiting);

	while (!err && waiting.count)
		err = list_one(session, waiting.items[--waiting.count], listing, &waiting);
	op_array_free(&waiting);
	op_array_sort(&listing->paths, by_bytes);
	return err;
}
