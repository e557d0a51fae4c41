#include "libdb/odb_images.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>

#include "libdb/odb_jit.h"
#include "libop/base/cleanup.h"
#include "libop/base/file.h"

enum { HEX_DIGITS_PER_HALF = 16 };

struct odb_name odb_kept_name(struct op_id id, enum odb_kept_kind kind)
{
	static const char *const suffixes[ODB_KEPT_KINDS] = { "file", "symbols", "jit", "unwind" };
	struct odb_name name;

	snprintf(name.text, sizeof(name.text), "%016" PRIx64 "%016" PRIx64 ".%s", id.high, id.low,
		 suffixes[kind]);
	return name;
}

bool odb_kept_parse(const char *name, struct op_id *id, enum odb_kept_kind *kind)
{
	char high[HEX_DIGITS_PER_HALF + 1] = "";

	if (strlen(name) < 2 * sizeof(high))
		return false;
	memcpy(high, name, HEX_DIGITS_PER_HALF);
	*id = (struct op_id){ strtoull(name + HEX_DIGITS_PER_HALF, NULL, 16),
			      strtoull(high, NULL, 16) };
	for (*kind = 0; *kind < ODB_KEPT_KINDS; ++*kind)
		if (!strcmp(name, odb_kept_name(*id, *kind).text))
			return true;
	return false;
}

uint64_t odb_images_usage(int images_fd, struct op_map *sizes)
{
	OP_AUTO(op_closedirp) DIR *dir = op_list_directory(images_fd, ".");
	struct stat status;
	uint64_t bytes = 0;

	for (const struct dirent *entry; dir && (entry = readdir(dir));) {
		if (fstatat(images_fd, entry->d_name, &status, AT_SYMLINK_NOFOLLOW) ||
		    !S_ISREG(status.st_mode))
			continue;
		bytes += (uint64_t)status.st_blocks * S_BLKSIZE;
		op_map_put(sizes, (uint64_t)status.st_size, sizes);
	}
	return bytes;
}

void odb_ids_free(odb_ids *ids)
{
	op_set_free(ids);
}

static int note_ids(void *needed, const struct odb_samples *samples)
{
	uint32_t number;

	OP_FOR_EACH (image, &samples->images)
		if (op_set_intern((odb_ids *)needed, &image->id, &number))
			return -ENOMEM;
	return 0;
}

static void note_doubt(void *is_whole, const char *message)
{
	(void)message;
	*(bool *)is_whole = false;
}

static int read_sessions(int samples_fd, odb_ids *needed)
{
	OP_AUTO(op_closedirp) DIR *dir = op_list_directory(samples_fd, ".");
	bool is_whole = true;

	if (!dir)
		return op_errno();
	for (const struct dirent *entry; (errno = 0, entry = readdir(dir));) {
		if (!odb_may_be_session(entry->d_name))
			continue;

		OP_AUTO(op_closep)
		int fd = openat(samples_fd, entry->d_name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
		struct odb_session session = { fd, entry->d_name, { note_doubt, &is_whole } };

		if (fd < 0 && errno == ENOTDIR)
			continue;

		int err = fd < 0 ? op_errno() : odb_session_read(&session, note_ids, needed);

		if (err || !is_whole)
			return err ? err : -EBADMSG;
	}
	return -errno;
}

static int add_ancestors(int images_fd, odb_ids *needed)
{
	uint32_t number;

	for (size_t i = 0; i < needed->count; i++) {
		struct op_id parent = odb_jit_parent(images_fd, needed->items[i]);

		if (op_set_intern(needed, &parent, &number))
			return -ENOMEM;
	}
	return 0;
}

int odb_images_prune(int images_fd, int samples_fd, odb_ids *needed)
{
	int err = read_sessions(samples_fd, needed);

	if (!err)
		err = add_ancestors(images_fd, needed);

	OP_AUTO(op_closedirp) DIR *dir = err ? NULL : op_list_directory(images_fd, ".");
	size_t needed_count = needed->count;

	if (!dir)
		return err ? err : op_errno();
	for (const struct dirent *entry; (entry = readdir(dir));) {
		struct op_id id;
		enum odb_kept_kind kind;
		uint32_t number;

		if (!odb_kept_parse(entry->d_name, &id, &kind))
			continue;
		if (op_set_intern(needed, &id, &number))
			return -ENOMEM;
		if (number >= needed_count)
			unlinkat(images_fd, entry->d_name, 0);
	}
	return 0;
}
