/* Hashes and copies files and vDSOs. */
#include <elf.h>
#include <fcntl.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "daemon/opd_copy.h"
#include "daemon/opd_keep.h"
#include "libop/base/cleanup.h"
#include "libop/base/file.h"
#include "libop/elf/identity.h"

enum {
	/* Larger files have lanes of their own, so that they hold up only each other. Their id does
	   not wait for their copy. */
	LARGE_FILE = 128 << 20,
	/* For files that are mostly holes. */
	LARGEST_HOLLOW_TO_COPY = 16 << 20,
	LARGEST_HOLLOW_TO_HASH = 1 << 30,
	/* How far before its code an embedded ELF file may start. */
	FARTHEST_HEADER = 256 << 20,
	SMALLEST_PAGE = 4096,
};

struct file_job {
	struct op_job job;
	struct opd_keeper *keeper;
	struct opd_vault *vault;
	struct opd_image *image;
	struct opd_keep_source source;
	int held_fd;
	uint64_t hash_seed;
	struct opd_original original;
	unsigned prunings;
	/* An earlier job has found the id, and has warned if need be. */
	bool is_repeat;
	int hash_result;
	/* As from opd_copy_make(). */
	int copy_result;
	/* There was no room for a copy, but there is for its symbols. */
	bool has_symbols;
	bool has_budget;
	char path[];
};

static bool has_elf_header_at(int fd, uint64_t offset)
{
	char magic[SELFMAG];

	return pread(fd, magic, SELFMAG, (off_t)offset) == SELFMAG &&
	       !memcmp(magic, ELFMAG, SELFMAG);
}

/* Without an ELF header before it, no copy would name the code at @offset. */
static bool may_have_names(int fd, uint64_t offset)
{
	if (has_elf_header_at(fd, 0))
		return true;
	for (uint64_t back = 0; back < MIN(offset, FARTHEST_HEADER); back += SMALLEST_PAGE)
		if (has_elf_header_at(fd, offset - back))
			return true;
	return false;
}

/* A file that is mostly holes costs its maker nothing. Returns its size, or 0 for any other. */
static uint64_t hollow_size(int fd)
{
	struct stat status;

	if (fstat(fd, &status) < 0 || status.st_blocks * S_BLKSIZE >= status.st_size / 4)
		return 0;

	off_t hole = lseek(fd, 0, SEEK_HOLE);

	/* Otherwise it is merely compressed. */
	return hole >= 0 && hole < status.st_size ? (uint64_t)status.st_size : 0;
}

static uint64_t change_time(int fd)
{
	struct stat status;

	return fstat(fd, &status) ? 0 : op_from_timespec(status.st_ctim);
}

static bool is_large(const struct file_job *file)
{
	return file->source.target.stamp.size > LARGE_FILE;
}

enum plan {
	HASH_ONLY,
	/* In one pass, since there is no such copy yet. */
	HASH_BY_COPYING,
	HASH_THEN_COPY,
	HASH_NOW_COPY_LATER,
};

static enum plan choose_plan(struct file_job *file, uint64_t hollow)
{
	if (!may_have_names(file->original.fd, file->source.target.sighting.offset))
		return HASH_ONLY;
	if (hollow > LARGEST_HOLLOW_TO_COPY) {
		file->copy_result = -EFBIG;
		return HASH_ONLY;
	}
	if (is_large(file))
		return HASH_NOW_COPY_LATER;
	return file->source.kind == OPD_FILE_ON_DISK &&
			       !opd_vault_has_size(file->vault, file->source.target.stamp.size)
		       ? HASH_BY_COPYING
		       : HASH_THEN_COPY;
}

static bool lacks_room(const struct file_job *file)
{
	return file->copy_result == -ENOSPC || file->copy_result == -EDQUOT;
}

static int hash_and_copy(struct file_job *file, enum plan plan)
{
	struct opd_original *original = &file->original;

	if (plan == HASH_BY_COPYING)
		file->copy_result = opd_copy_make(file->vault, original);

	int err = op_id_is_set(original->id)
			  ? 0
			  : op_file_identity(original->fd, file->hash_seed, &original->id);

	if (!err && plan == HASH_THEN_COPY)
		file->copy_result = opd_copy_make(file->vault, original);
	return err;
}

/* Leaves the original open only if its copy, or symbols instead, are still to be made. */
static int keep_source(struct file_job *file, int held_fd)
{
	OP_AUTO(op_closep) int fd = opd_keep_open_source(&file->source, held_fd);
	uint64_t changed = change_time(fd);
	uint64_t hollow = hollow_size(fd);

	if (fd < 0 || hollow > LARGEST_HOLLOW_TO_HASH)
		return fd < 0 ? fd : -EFBIG;
	file->original.fd = fd;

	enum plan plan = choose_plan(file, hollow);
	int err = hash_and_copy(file, plan);

	if (!err && change_time(fd) != changed) {
		OP_AUTO(op_closep) int again = opd_keep_open_source(&file->source, held_fd);

		err = MIN(again, 0);
	}
	file->original.fd =
		!err && (plan == HASH_NOW_COPY_LATER || lacks_room(file)) ? op_take_fd(&fd) : -1;
	return err;
}

static void run_file_job(struct op_job *job)
{
	struct file_job *file = (struct file_job *)job;

	file->hash_result = keep_source(file, file->held_fd);
	op_closep(&file->held_fd);
}

static void run_copy(struct op_job *job)
{
	struct file_job *file = (struct file_job *)job;

	if (!file->copy_result)
		file->copy_result = opd_copy_make(file->vault, &file->original);
	file->has_symbols = lacks_room(file) && !opd_copy_symbols(file->vault, &file->original);
	file->has_budget = opd_vault_has_budget(file->vault);
	op_closep(&file->original.fd);
}

static void run_sync(struct op_job *job)
{
	struct file_job *file = (struct file_job *)job;

	file->copy_result = opd_copy_sync(file->vault, file->original.id);
}

static const char *reason_for(int code)
{
	if (code == -EDQUOT)
		return "that user's files have their share of images/";
	if (code == -ENOSPC)
		return "images/ is at its limit, or the disk is nearly full";
	if (code == -ESTALE)
		return "it changed while it was copied";
	if (code == -ECANCELED)
		return "it is large, and the recording was short";
	return code == -EFBIG ? "it is mostly holes" : strerror(-code);
}

static void finish_copy(struct op_job *job)
{
	struct file_job *file = (struct file_job *)job;

	if (file->copy_result > 0) {
		/* Apart, since a busy disk would hold up the files that are still to be copied. */
		*job = (struct op_job){ run_sync, finish_copy, .lane.subject = OPD_LANE_SYNCING };
		op_worker_submit(file->keeper->worker, job);
		return;
	}
	/* There may be room by the next slice; but under a budget, only at the cost of history. */
	if (file->image->keeping == OPD_KEPT &&
	    ((lacks_room(file) && !(file->has_symbols && file->has_budget)) ||
	     file->prunings != file->keeper->prunings))
		file->image->keeping = OPD_UNKEPT;
	opd_image_release(file->image);
	if (file->copy_result && !file->hash_result && !file->is_repeat)
		opd_log_warn(
			file->keeper->log,
			"cannot keep a copy of %s, so it has %s only while it stays as it is: %s",
			file->path, file->has_symbols ? "source lines" : "names",
			reason_for(file->copy_result));
	free(file);
}

static void finish_file_job(struct op_job *job)
{
	struct file_job *file = (struct file_job *)job;

	OPD_TRACE(file->keeper->log, OP_VERBOSE_MISC, "misc: hashing %s: %s", file->path,
		  strerror(-file->hash_result));
	if (!file->hash_result && !op_id_is_set(file->image->stored.id))
		file->image->stored.id = file->original.id;
	opd_image_hold(file->image);
	/* If it was out of reach, another process may lead to it in the next slice. */
	opd_keep_conclude(file->image, !file->hash_result	      ? OPD_KEPT
				       : file->hash_result == -ENOENT ? OPD_UNKEPT
								      : OPD_KEEPING_FAILED);
	if (file->original.fd < 0) {
		finish_copy(job);
		return;
	}
	*job = (struct op_job){ run_copy, finish_copy,
				.lane = { job->lane.user, job->lane.subject | OPD_LANE_COPYING } };
	op_worker_submit(file->keeper->worker, job);
}

void opd_keep_file(struct opd_keeper *keeper, struct opd_image *image)
{
	size_t path_size = strlen(image->stored.name) + 1;
	struct file_job *file = malloc(sizeof(*file) + path_size);

	if (!file)
		return;
	*file = (struct file_job){
		.job = { .run = run_file_job, .finish = finish_file_job },
		.keeper = keeper,
		.vault = keeper->vault,
		.image = image,
		.source = opd_keep_source_of(keeper, image),
		.held_fd = image->fd,
		.hash_seed = image->stored.hash_seed,
		.prunings = keeper->prunings,
		.is_repeat = op_id_is_set(image->stored.id),
	};
	file->source.target.path = memcpy(file->path, image->stored.name, path_size);
	file->job.lane = file->source.lane;
	if (is_large(file))
		file->job.lane.subject |= OPD_LANE_LARGE_FILES;
	file->original = (struct opd_original){
		.fd = -1,
		.id = image->stored.id,
		.user = opd_keep_payer(&file->source),
		.is_public = file->source.kind == OPD_OWN_VDSO,
		.path = file->source.kind == OPD_FILE_ON_DISK ? file->path : NULL,
		.is_optional = is_large(file),
	};
	if (opd_keep_submit(keeper, &file->job, image))
		opd_images_take_file(keeper->images, image);
	else
		free(file);
}
