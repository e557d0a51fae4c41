/* The check of images/: each file by itself, and then whether samples lack any. */
#include <fcntl.h>
#include <sys/stat.h>

#include "libdb/odb_audit.h"
#include "libdb/odb_file.h"
#include "libdb/odb_jit.h"
#include "libdb/odb_store.h"
#include "libdb/odb_symbols.h"
#include "libdb/odb_unwind.h"
#include "libop/base/cleanup.h"
#include "libop/base/file.h"

/* A recorder may move a copy's time forward, or append to a log, while we read it. */
enum { MOST_READINGS = 3 };

#define PAUSE_FOR_WRITER (50 * OP_MILLISECOND)

/* NULL if memory is short. One that no sample has told of has no name. */
static struct odb_need *need_of(struct odb_audit *audit, struct op_id id)
{
	uint32_t number;

	if (op_set_intern(&audit->ids, &id, &number) ||
	    (number == audit->needs.count &&
	     !op_array_push(&audit->needs, (struct odb_need){ .image.id = id })))
		return NULL;
	return &audit->needs.items[number];
}

int odb_audit_add_needs(struct odb_audit *audit, const struct odb_samples *samples, bool is_sealed)
{
	OP_AUTO(op_freep) bool *has_frames = calloc(samples->images.count + 1, sizeof(bool));

	if (!has_frames)
		return -ENOMEM;
	OP_FOR_EACH (frame, &samples->frames)
		has_frames[frame->image] = true;
	OP_FOR_EACH (image, &samples->images) {
		if (!op_id_is_set(image->id))
			continue;

		struct odb_need *need = need_of(audit, image->id);

		if (!need)
			return -ENOMEM;
		need->is_due |= is_sealed && has_frames[image - samples->images.items];
		need->image = *image;
		need->image.name = op_pool_intern(&audit->names, image->name);
		if (!need->image.name)
			return -ENOMEM;
	}
	return 0;
}

struct kept {
	struct odb_audit *audit;
	int images_fd;
	const char *name;
	const struct odb_image *image;
	/* Set by a check that fails, if that is no damage. */
	bool is_harmless;
	struct op_error error;
};

/* These return -EAGAIN for what a recorder may be in the middle of. */

static int check_copy(struct kept *kept)
{
	const struct odb_audit *audit = kept->audit;
	const struct odb_image *image = kept->image;
	OP_AUTO(op_closep) int fd = op_open_regular(kept->images_fd, kept->name);
	struct stat status;
	struct op_id id;

	if (fd == -EINVAL)
		return op_fail(&kept->error, -EBADMSG, "it is not a regular file");
	/* Only the seed gives an id a meaning. */
	if (fd >= 0 && !image->name && !audit->has_seed)
		return 0;

	int err = fd < 0 ? fd
			 : audit->verifier->identify(
				   fd, image->name ? image->hash_seed : audit->hash_seed, &id);

	if (err)
		return op_fail_system(&kept->error, err == -ESTALE ? -EAGAIN : err,
				      "it cannot be read");
	if (op_id_equal(id, image->id))
		return 0;
	/* It was not known to be on the disk, and a recorder does not rely on it. */
	kept->is_harmless = !image->name && !fstat(fd, &status) && (status.st_mode & S_IWUSR);
	return op_fail(&kept->error, -EBADMSG, "its content is not that of its id");
}

static int check_symbols(struct kept *kept)
{
	return odb_symbols_read(kept->images_fd, kept->image->id, &(struct odb_symbols_reader){ 0 },
				&kept->error);
}

/* Readers pass over a last batch that is incomplete. */
static int check_end_of_log(struct kept *kept)
{
	OP_AUTO(op_buffer_free) struct op_buffer file = { 0 };
	int err = odb_file_load(kept->images_fd, kept->name, &file, &kept->error);
	struct op_cursor rest = op_cursor_over(file.data, file.size);
	size_t whole = 0;

	if (err)
		return err;
	for (size_t size; (size = odb_file_take(&rest).left);)
		whole += size;
	kept->is_harmless = !file.size;
	if (!file.size)
		return op_fail(&kept->error, -EAGAIN, "it is empty");
	return whole == file.size ? 0 : op_fail(&kept->error, -EAGAIN, "it is cut short");
}

static int check_log(struct kept *kept)
{
	struct odb_jit_log log = { 0 };
	int err = odb_jit_load(kept->images_fd, kept->image->id, &log, &kept->error);

	odb_jit_free(&log);
	return err ? err : check_end_of_log(kept);
}

static int check_rules(struct kept *kept)
{
	OP_AUTO(op_buffer_free) struct op_buffer rows = { 0 };
	OP_AUTO(op_buffer_free) struct op_buffer rules = { 0 };

	return odb_unwind_load(kept->images_fd, kept->image->id, &rows, &rules, &kept->error);
}

static const struct {
	int (*check)(struct kept *kept);
	/* What is lost of the image whose name follows. */
	const char *cost;
	const char *remedy;
} kinds[ODB_KEPT_KINDS] = {
	[ODB_KEPT_FILE] = { check_copy, "reports need the unchanged original to show the code of",
			    "remove it, or put the original in its place" },
	[ODB_KEPT_SYMBOLS] = { check_symbols, "reports may lack the names of functions in",
			       "restore it from a backup, or remove it" },
	[ODB_KEPT_JIT] = { check_log, "reports lack names that a JIT gave to its code in",
			   "restore it from a backup, or remove it" },
	[ODB_KEPT_UNWIND] = { check_rules, "the recorder has to compile anew the unwind table of",
			      "remove it" },
};

static int check_patiently(struct kept *kept, enum odb_kept_kind kind)
{
	struct timespec pause = op_to_timespec(PAUSE_FOR_WRITER);
	int err = kinds[kind].check(kept);

	for (int i = 1; err == -EAGAIN && kept->audit->is_recording && i < MOST_READINGS; i++) {
		nanosleep(&pause, NULL);
		err = kinds[kind].check(kept);
	}
	return err == -EAGAIN && kind == ODB_KEPT_JIT ? -EBADMSG : err;
}

static int check_file(struct odb_audit *audit, int images_fd, const char *name)
{
	enum odb_kept_kind kind;
	struct op_error cost;
	struct op_id id;

	if (!odb_kept_parse(name, &id, &kind)) {
		odb_audit_stray(audit, ODB_IMAGES_DIR, name);
		return 0;
	}

	struct odb_need *need = need_of(audit, id);

	if (!need)
		return -ENOMEM;

	struct kept kept = { audit, images_fd, name, .image = &need->image };
	int err = check_patiently(&kept, kind);

	if (err == -ENOMEM || odb_audit_has_gone(images_fd, name, &err, &kept.error))
		return err == -ENOMEM ? err : 0;
	need->is_found |= kind != ODB_KEPT_UNWIND;
	audit->verdict->files++;
	if (!err)
		return 0;

	struct odb_flaw flaw = { .what = kept.error.message, .remedy = kinds[kind].remedy };

	op_error_set(&cost, 0, "%s %s", kinds[kind].cost, need->image.name ? need->image.name : "");
	if (kept.is_harmless) {
		flaw.remedy = "none is needed; it can be removed";
		odb_audit_tell(audit, ODB_IMAGES_DIR, name, flaw);
		return 0;
	}
	flaw.cost =
		need->image.name ? cost.message : "nothing as yet, since no sample refers to it";
	odb_audit_tell_error(audit, ODB_IMAGES_DIR, name, err, flaw);
	return 0;
}

/* One note for all, since a store that is short of room sheds them by the thousand. */
static void note_missing(struct odb_audit *audit, bool of_kernel)
{
	const struct odb_need *first = NULL;
	struct op_error what;
	size_t count = 0;

	OP_FOR_EACH (need, &audit->needs) {
		/* A JIT need not have named anything. */
		if (!need->is_due || need->is_found || need->image.kind == ODB_IMAGE_ANON ||
		    odb_image_is_kernel(&need->image) != of_kernel)
			continue;
		first = count++ ? first : need;
	}
	if (!first)
		return;
	op_error_set(&what, 0, "nothing is kept of %s", first->image.name);
	if (count > 1)
		op_error_set(&what, 0, "nothing is kept of %zu images, such as %s", count,
			     first->image.name);
	odb_audit_tell(
		audit, ODB_IMAGES_DIR, NULL,
		(struct odb_flaw){
			.what = what.message,
			.cost = of_kernel ? "that kernel code has no names"
					  : "reports need the unchanged originals for names" });
}

int odb_audit_images(struct odb_audit *audit, int store_fd)
{
	OP_AUTO(op_closedirp) DIR *dir = op_list_directory(store_fd, ODB_IMAGES_DIR);
	int err = dir ? 0 : op_errno();

	for (const struct dirent *file; dir && !err && (errno = 0, file = readdir(dir));)
		err = check_file(audit, dirfd(dir), file->d_name);
	if (!err)
		err = -errno;
	if (err == -ENOMEM)
		return err;
	if (err && err != -ENOENT) {
		odb_audit_tell_error(audit, ODB_IMAGES_DIR, NULL, err,
				     (struct odb_flaw){ .what = strerror(-err) });
		return 0;
	}
	note_missing(audit, false);
	note_missing(audit, true);
	return 0;
}
