#include "libdb/odb_uses.h"

#include <fcntl.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "libdb/odb_jit.h"
#include "libdb/odb_store.h"
#include "libdb/odb_table.h"
#include "libop/base/cleanup.h"
#include "libop/base/clock.h"
#include "libop/base/file.h"

void odb_uses_free(struct odb_uses *uses)
{
	op_array_free(&uses->all);
	odb_ids_free(&uses->saved);
	*uses = (struct odb_uses){ 0 };
}

/* Also of an odb_use, which starts with its id. */
static int by_id(const void *left, const void *right)
{
	const struct op_id *a = left;
	const struct op_id *b = right;

	return a->high != b->high ? OP_COMPARE(a->high, b->high) : OP_COMPARE(a->low, b->low);
}

static struct odb_use *find_use(const struct odb_uses *uses, struct op_id id)
{
	return uses->all.count ? bsearch(&id, uses->all.items, uses->all.count,
					 sizeof(*uses->all.items), by_id)
			       : NULL;
}

static int list_files(struct odb_uses *fresh, int images_fd)
{
	OP_AUTO(op_closedirp) DIR *dir = op_list_directory(images_fd, ".");
	size_t kept = 0;

	if (!dir)
		return op_errno();
	for (const struct dirent *file; (errno = 0, file = readdir(dir));) {
		uint64_t bytes = odb_file_bytes(images_fd, file->d_name);
		struct odb_use use = { 0 };
		enum odb_kept_kind kind;

		if (!odb_kept_parse(file->d_name, &use.id, &kind)) {
			fresh->scratch_bytes += odb_is_scratch(file->d_name) ? bytes : 0;
			continue;
		}
		use.bytes[kind] = bytes;
		if (!op_array_push(&fresh->all, use))
			return -ENOMEM;
	}
	if (errno)
		return -errno;
	op_array_sort(&fresh->all, by_id);
	OP_FOR_EACH (use, &fresh->all) {
		if (!kept || by_id(use, &fresh->all.items[kept - 1])) {
			fresh->all.items[kept++] = *use;
			continue;
		}
		for (size_t kind = 0; kind < ODB_KEPT_KINDS; kind++)
			fresh->all.items[kept - 1].bytes[kind] += use->bytes[kind];
	}
	fresh->all.count = kept;
	return 0;
}

/* A file that is damaged needs what can be read of it. */
static int read_images(int dir_fd, const struct odb_entry *entry, struct odb_samples *samples)
{
	struct odb_name name = odb_entry_name(entry);
	struct op_error ignored;
	int err = odb_entry_is_sealed(entry)
			  ? odb_slice_peek_images(dir_fd, name.text, samples, &ignored)
			  : odb_table_read(dir_fd, name.text, samples, &ignored);

	/* It has been sealed since the listing. */
	if (err == -ENOENT && entry->kind == ODB_ENTRY_LIVE)
		err = odb_slice_peek_images(dir_fd, odb_slice_name(entry->first, entry->last).text,
					    samples, &ignored);
	return err == -EBADMSG || err == -ENOENT ? 0 : err;
}

static int read_saved_session(struct odb_uses *uses, int samples_fd, const char *name)
{
	OP_AUTO(op_closep) int fd = openat(samples_fd, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	OP_AUTO(odb_entries_free) odb_entries entries = { 0 };
	int err = fd < 0 ? op_errno() : odb_list(fd, &entries);
	uint32_t number;

	uses->saved_bytes += err ? 0 : odb_directory_bytes(fd, NULL);
	for (size_t i = 0; !err && i < entries.count; i++) {
		OP_AUTO(odb_samples_free) struct odb_samples samples = { 0 };

		err = read_images(fd, &entries.items[i], &samples);
		OP_FOR_EACH (image, &samples.images)
			if (!err && op_id_is_set(image->id))
				err = op_set_intern(&uses->saved, &image->id, &number);
	}
	return err;
}

/* Returns a hash of the saved sessions' directories, or 0 if there is no telling. Also reads them
 * if @uses is not NULL. */
static uint64_t visit_saved(int samples_fd, struct odb_uses *uses, struct op_warner warner)
{
	OP_AUTO(op_closedirp) DIR *dir = op_list_directory(samples_fd, ".");
	uint64_t stamp = dir != NULL;
	struct stat status;

	if (uses)
		uses->is_saved_in_doubt = !dir;
	for (const struct dirent *file; dir && (file = readdir(dir));) {
		const char *name = file->d_name;

		if (!odb_may_be_session(name) || !strcmp(name, ODB_CURRENT))
			continue;

		/* A link may lead to a disk that is not mounted just now. */
		bool is_missing = fstatat(samples_fd, name, &status, 0) < 0;

		if (is_missing ? file->d_type != DT_LNK : !S_ISDIR(status.st_mode))
			continue;
		stamp += is_missing ? 1
				    : op_hash_mix(status.st_ino, op_from_timespec(status.st_ctim));

		int err = uses ? read_saved_session(uses, samples_fd, name) : 0;

		if (!err)
			continue;
		uses->is_saved_in_doubt = true;
		op_warn(&warner,
			"cannot read the saved session %s: %s; all that is in " ODB_IMAGES_DIR
			"/ now stays for it, beside --max-disk",
			name, err == -ENOTSUP ? "it is of a newer format" : strerror(-err));
	}
	return stamp;
}

/* A session that cannot be read may need any file that is there, but none that comes later. */
static int update_saved(struct odb_uses *uses, int samples_fd, struct op_warner warner)
{
	const struct op_warner nobody = { 0 };
	uint32_t number;

	if (uses->saved_stamp && uses->saved_stamp == visit_saved(samples_fd, NULL, nobody)) {
		if (!uses->is_saved_in_doubt)
			return 0;
		uses->saved_bytes = 0;
		visit_saved(samples_fd, uses, nobody);
		if (uses->is_saved_in_doubt)
			return 0;
	}
	odb_ids_free(&uses->saved);
	uses->saved_bytes = 0;
	uses->saved_stamp = visit_saved(samples_fd, uses, warner);
	OP_FOR_EACH (use, &uses->all) {
		if (uses->is_saved_in_doubt && op_set_intern(&uses->saved, &use->id, &number)) {
			uses->saved_stamp = 0;
			return -ENOMEM;
		}
	}
	return 0;
}

/* A forked process's log goes back to its parent's. */
static void pass_to_parents(struct odb_uses *uses, int images_fd)
{
	OP_FOR_EACH (use, &uses->all) {
		if (use->bytes[ODB_KEPT_JIT] && !use->has_parent) {
			use->parent = odb_jit_parent(images_fd, use->id);
			use->has_parent = true;
		}
	}
	OP_FOR_EACH (use, &uses->all) {
		for (struct odb_use *child = use, *parent;
		     op_id_is_set(child->parent) && (parent = find_use(uses, child->parent)) &&
		     (parent->sequence < child->sequence || parent->is_saved < child->is_saved);
		     child = parent) {
			parent->sequence = MAX(parent->sequence, child->sequence);
			parent->is_saved |= child->is_saved;
		}
	}
}

int odb_uses_update(struct odb_uses *uses, int images_fd, int samples_fd, uint64_t newest,
		    struct op_warner warner)
{
	OP_AUTO(odb_uses_free) struct odb_uses fresh = { 0 };
	int err = list_files(&fresh, images_fd);

	if (err)
		return err;
	OP_FOR_EACH (use, &fresh.all) {
		const struct odb_use *known = find_use(uses, use->id);

		/* A file can come after the slices that need it, and those are not read again. */
		use->sequence = known ? known->sequence : uses->is_traced ? newest : 0;
		if (known) {
			use->parent = known->parent;
			use->has_parent = known->has_parent;
		}
	}
	op_array_free(&uses->all);
	uses->all = fresh.all;
	uses->scratch_bytes = fresh.scratch_bytes;
	fresh = (struct odb_uses){ 0 };
	if (update_saved(uses, samples_fd, warner))
		return -ENOMEM;
	OP_FOR_EACH (id, &uses->saved) {
		struct odb_use *use = find_use(uses, *id);

		if (use)
			use->is_saved = true;
	}
	pass_to_parents(uses, images_fd);
	return 0;
}

static void note_use(struct odb_uses *uses, struct op_id id, uint64_t sequence)
{
	struct odb_use *use = find_use(uses, id);

	if (use)
		use->sequence = MAX(use->sequence, sequence);
}

int odb_uses_trace(struct odb_uses *uses, int images_fd, int dir_fd,
		   const struct odb_history *history)
{
	uint64_t traced = uses->traced;
	bool is_settled = true;

	uses->is_traced = true;
	OP_FOR_EACH (piece, &history->pieces) {
		OP_AUTO(odb_samples_free) struct odb_samples samples = { 0 };
		const struct odb_entry *entry = &piece->entry;

		if (piece->is_gone || entry->kind == ODB_ENTRY_DAMAGED ||
		    (entry->last <= uses->traced && entry->kind != ODB_ENTRY_LIVE))
			continue;

		int err = read_images(dir_fd, entry, &samples);

		if (err)
			return err;
		OP_FOR_EACH (image, &samples.images)
			note_use(uses, image->id, entry->last);
		/* A live table has more to come. */
		is_settled &= entry->kind != ODB_ENTRY_LIVE;
		if (is_settled)
			traced = MAX(traced, entry->last);
	}
	uses->traced = traced;
	pass_to_parents(uses, images_fd);
	return 0;
}
