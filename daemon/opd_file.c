#include "daemon/opd_file.h"

#include <elf.h>
#include <limits.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "daemon/opd_user.h"
#include "libop/base/cleanup.h"
#include "libop/base/clock.h"

#define LONGEST_WAIT OP_SECOND
/* A descriptor keeps its file system alive even once that is unmounted, and we do not hear when a
 * file is unmapped. So off the root a hold is short, unless its process lives; on a disk even then.
 */
#define SHORT_HOLD (2 * OP_SECOND)
#define LONGEST_HOLD_ON_DISK (60 * OP_SECOND)
#define HOLD_CHECK_INTERVAL (200 * OP_MILLISECOND)
/* A file that has been as it is for this long is not expected to change in the next moment. */
#define FAMILIAR_AGE (10 * OP_MINUTE)
#define FAMILIAR_HOLD OP_MINUTE

/* One look at one mapping's file. */
struct opd_probe {
	struct op_job job;
	struct opd_files *files;
	struct opd_mapped_file file;
	uint64_t root_device;
	/* Of a version that need not be held. */
	struct opd_stamp settled;
	bool may_hold;
	/* The result. */
	struct opd_version version;
	int fd;
	bool is_running;
	/* In files->probes, if it is a preview. */
	uint64_t key;
	TAILQ_ENTRY(opd_probe) by_age;
	/* What it found, held; or the stand-in that took its place when we gave up waiting. */
	struct opd_image *image;
	/* Nobody will ask for it, so it goes when it has run. */
	bool is_abandoned;
	char path[];
};

int opd_files_start(struct opd_files *files)
{
	struct stat root;

	TAILQ_INIT(&files->probes_by_age);
	files->root_device = stat("/", &root) ? 0 : root.st_dev;
	return op_worker_create("op-finder", &files->finder);
}

struct closing {
	struct op_job job;
	int fd;
};

static void run_closing(struct op_job *job)
{
	close(((struct closing *)job)->fd);
}

static void finish_closing(struct op_job *job)
{
	free(job);
}

/* The last close of a deleted file, or in a container that has gone, can take seconds. */
static void close_later(struct opd_files *files, int fd, const struct opd_version *version)
{
	struct closing *closing = fd < 0 ? NULL : malloc(sizeof(*closing));

	if (!closing) {
		op_closep(&fd);
		return;
	}
	*closing = (struct closing){
		{ run_closing, finish_closing, .lane.subject = ~version->sighting.device }, fd
	};
	op_worker_submit(files->finder, &closing->job);
}

static bool starts_like_elf(int path_fd)
{
	OP_AUTO(op_closep) int fd = opd_open_located(path_fd);
	char magic[SELFMAG];

	return fd >= 0 && read(fd, magic, SELFMAG) == SELFMAG && !memcmp(magic, ELFMAG, SELFMAG);
}

static void hold(struct opd_probe *probe, int fd)
{
	struct opd_version *version = &probe->version;

	version->fingerprint = opd_fingerprint(fd, version->stamp.size, false);
	probe->fd = version->stamp.device == probe->root_device ? fd : opd_unpin_mount(fd);
}

static void run_probe(struct op_job *job)
{
	struct opd_probe *probe = (struct opd_probe *)job;
	const struct opd_mapped_file *file = &probe->file;
	uint64_t now = op_now();
	struct opd_found found;
	OP_AUTO(op_closep) int fd = opd_locate(file->path, &file->sighting, &found);

	if (fd < 0 || found.is_doubtful)
		return;
	if (file->may_be_scratch && !starts_like_elf(fd)) {
		probe->version = (struct opd_version){ .sighting = file->sighting,
						       .checked_at = now,
						       .is_scratch = true };
	} else if (opd_version_is_unchanged(&found, file->time)) {
		probe->version = opd_version_found(file, &found, now);
		if (probe->may_hold &&
		    memcmp(&found.stamp, &probe->settled, sizeof(found.stamp)) != 0)
			hold(probe, op_take_fd(&fd));
	}
}

static void free_probe(struct opd_probe *probe)
{
	opd_image_release(probe->image);
	free(probe);
}

static void finish_probe(struct op_job *job)
{
	struct opd_probe *probe = (struct opd_probe *)job;
	bool is_found = !probe->version.is_unknown;

	probe->is_running = false;
	if (is_found && !probe->image) {
		probe->image = opd_image_hold(opd_versions_image(
			&probe->files->versions, &probe->file, &probe->version, &probe->fd));
	} else if (is_found && !probe->version.is_scratch) {
		probe->image->keeping = OPD_UNKEPT;
		opd_versions_accept(&probe->files->versions, probe->image, &probe->version,
				    &probe->fd);
	}
	close_later(probe->files, probe->fd, &probe->version);
	if (probe->is_abandoned)
		free_probe(probe);
}

/* NULL if that user's files on that device keep us waiting already. */
static struct opd_probe *start_probe(struct opd_files *files, const struct opd_mapped_file *file)
{
	/* Each job may have a descriptor too. */
	size_t descriptors = op_worker_collect(files->finder);
	struct op_lane lane = { opd_procs_user(files->procs, file->sighting.pid),
				file->sighting.device };
	const struct opd_image *newest = op_map_get(&files->versions.images->by_key, file->key);
	size_t path_size = strlen(file->path) + 1;
	struct opd_probe *probe = op_worker_is_behind(files->finder, lane, LONGEST_WAIT)
					  ? NULL
					  : malloc(sizeof(*probe) + path_size);

	if (!probe)
		return NULL;
	*probe = (struct opd_probe){
		.job = { run_probe, finish_probe, .lane = lane },
		.files = files,
		.file = *file,
		.root_device = files->root_device,
		.may_hold = descriptors + files->versions.images->held_count <
			    files->versions.most_held,
		.version = opd_version_unknown(file),
		.fd = -1,
		.is_running = true,
	};
	probe->file.path = memcpy(probe->path, file->path, path_size);
	if (newest && !opd_version_needs_holding(newest))
		probe->settled = newest->version.stamp;
	op_worker_submit(files->finder, &probe->job);
	return probe;
}

static void abandon(struct opd_probe *probe)
{
	probe->is_abandoned = true;
	if (!probe->is_running)
		free_probe(probe);
}

/* The probe's image, or NULL. One that is too slow gets a stand-in, which it may yet resolve. */
static struct opd_image *conclude(struct opd_files *files, struct opd_probe *probe)
{
	if (!probe)
		return NULL;
	if (probe->is_running)
		op_worker_await(files->finder, probe->job.submitted_at, &probe->is_running);
	if (probe->is_running) {
		struct odb_image stored = opd_versions_stored(&files->versions, &probe->file);

		probe->image = opd_image_hold(opd_images_add(files->versions.images, &stored));
		if (probe->image)
			probe->image->version = opd_version_unknown(&probe->file);
	}

	struct opd_image *image = probe->image;

	abandon(probe);
	return image;
}

/* Other file systems can be unmounted. */
static bool is_familiar(const struct opd_files *files, const struct opd_version *version)
{
	return version->is_at_path && version->stamp.device == files->root_device &&
	       version->stamp.changed + FAMILIAR_AGE < op_clock(CLOCK_REALTIME);
}

/* The usual case needs no worker: the path still leads to a version that is held or kept, and the
 * kernel knows that. With @takes_any, any other version will do too, without being held. */
static struct opd_image *cached_version(struct opd_files *files, const struct opd_mapped_file *file,
					bool takes_any)
{
	uint64_t now = op_now();
	struct opd_found found;
	OP_AUTO(op_closep) int fd = opd_locate_cached(file->path, &file->sighting, &found);
	int no_fd = -1;

	if (fd < 0 || file->may_be_scratch || !opd_version_is_unchanged(&found, file->time))
		return NULL;

	struct opd_version version = opd_version_found(file, &found, now);
	const struct opd_image *known = opd_versions_same(&files->versions, file, &version);

	version.is_at_path = true;
	version.is_familiar = is_familiar(files, &version);
	if (!takes_any && (!known || opd_version_needs_holding(known)))
		return NULL;
	return opd_versions_image(&files->versions, file, &version, &no_fd);
}

static uint64_t key_of(const struct op_record *record)
{
	return op_hash_mix(op_hash_mix(record->time, record->pid), record->mmap.start);
}

void opd_files_preview(struct opd_files *files, const struct op_record *record)
{
	char path[PATH_MAX];
	struct opd_mapped_file file = opd_mapped_file_of(record, path);
	uint64_t key = key_of(record);

	if (!files->finder)
		return;

	const struct opd_image *image = opd_versions_known(&files->versions, &file);

	if (!image)
		image = cached_version(files, &file, false);
	if (files->familiar)
		opd_familiar_note(files->familiar, &record->mmap,
				  image && is_familiar(files, &image->version));
	if (image || op_map_get(&files->probes, key))
		return;

	struct opd_probe *probe = start_probe(files, &file);

	if (probe && op_map_put(&files->probes, key, probe)) {
		abandon(probe);
	} else if (probe) {
		probe->key = key;
		TAILQ_INSERT_TAIL(&files->probes_by_age, probe, by_age);
	}
}

static struct opd_probe *take_preview(struct opd_files *files, struct opd_probe *probe)
{
	if (probe) {
		op_map_remove(&files->probes, probe->key);
		TAILQ_REMOVE(&files->probes_by_age, probe, by_age);
	}
	return probe;
}

static struct opd_image *find_version(struct opd_files *files, const struct opd_mapped_file *file,
				      uint64_t key)
{
	struct opd_image *image = opd_versions_known(&files->versions, file);
	struct opd_probe *preview =
		image ? NULL : take_preview(files, op_map_get(&files->probes, key));

	/* By now we may know whose process it was, and need not queue with all the others. */
	if (preview && preview->is_running && preview->job.lane.user == OPD_STRANGER)
		abandon(preview);
	else if (preview)
		image = conclude(files, preview);
	if (!image)
		image = opd_versions_known(&files->versions, file);
	if (!image)
		image = cached_version(files, file, false);
	if (!image)
		image = conclude(files, start_probe(files, file));
	if (image && !image->version.is_unknown)
		return image;

	struct opd_image *by_path = cached_version(files, file, true);

	return by_path ? by_path : image;
}

struct opd_image *opd_files_image(struct opd_files *files, const struct op_record *record,
				  uint32_t parent)
{
	char path[PATH_MAX];
	struct opd_mapped_file file = opd_mapped_file_of(record, path);
	struct opd_version unknown = opd_version_unknown(&file);
	int no_fd = -1;

	if (!file.sighting.relative)
		file.sighting.relative = parent;

	struct opd_image *image = files->finder ? find_version(files, &file, key_of(record)) : NULL;

	return image ? image : opd_versions_image(&files->versions, &file, &unknown, &no_fd);
}

static bool is_worth_holding(const struct opd_files *files, const struct opd_image *image,
			     uint64_t now)
{
	uint64_t seen = image->version.checked_at;

	if (image->is_unsettled || now <= seen)
		return true;
	/* A short program that runs again and again may go without a sample for long. */
	if (image->version.stamp.device == files->root_device)
		return image->users ||
		       (is_familiar(files, &image->version) && now < seen + FAMILIAR_HOLD);
	if (!image->users || now < seen + SHORT_HOLD)
		return image->users;

	const struct opd_proc *proc = opd_procs_process(files->procs, image->version.sighting.pid);
	bool is_on_disk = major(image->version.sighting.device) || image->version.has_lookalikes;

	return proc && !opd_proc_exit_time(proc) &&
	       (!is_on_disk || now < seen + LONGEST_HOLD_ON_DISK);
}

static void let_go(struct opd_files *files, uint64_t now, bool of_all)
{
	for (struct opd_image *image = LIST_FIRST(&files->versions.images->held), *next; image;
	     image = next) {
		next = LIST_NEXT(image, held_link);
		if (of_all || !is_worth_holding(files, image, now))
			close_later(files, opd_images_take_file(files->versions.images, image),
				    &image->version);
	}
}

static void drop_previews(struct opd_files *files, uint64_t until)
{
	for (struct opd_probe *probe;
	     (probe = TAILQ_FIRST(&files->probes_by_age)) && probe->file.time < until;)
		abandon(take_preview(files, probe));
}

void opd_files_advance(struct opd_files *files, uint64_t now)
{
	if (!files->finder)
		return;
	op_worker_collect(files->finder);
	drop_previews(files, now);
	if (now >= files->holds_checked_at + HOLD_CHECK_INTERVAL) {
		let_go(files, now, false);
		files->holds_checked_at = now;
	}
}

void opd_files_free(struct opd_files *files)
{
	if (!files->finder)
		return;
	drop_previews(files, UINT64_MAX);
	op_worker_settle(files->finder, LONGEST_WAIT, LONGEST_WAIT);
	let_go(files, 0, true);
	op_worker_settle(files->finder, LONGEST_WAIT, LONGEST_WAIT);
	op_worker_destroy(files->finder);
	op_map_free(&files->probes);
}
