#include "daemon/opd_file.h"

#include <elf.h>
#include <limits.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <xxhash.h>

#include "daemon/opd_anon.h"
#include "daemon/opd_user.h"
#include "libop/base/cleanup.h"
#include "libop/base/clock.h"

#define LONGEST_WAIT OP_SECOND
#define SHORTEST_WAIT (2 * OP_MILLISECOND)
/* A descriptor keeps its file system alive, even once that is unmounted. */
#define LONGEST_HOLD_OFF_ROOT (2 * OP_SECOND)
#define HOLD_CHECK_INTERVAL (200 * OP_MILLISECOND)

enum {
	/* Each wait counts this many times its length against the next ones. */
	WAIT_PENALTY = 4,
	MOST_HELD_FILES = 4096,
};

struct mapped_file {
	const char *path;
	uint64_t key;
	struct opd_sighting sighting;
	uint64_t time;
	/* Its like are what a JIT maps twice, to write through one and run through the other. */
	bool may_be_scratch;
};

/* One look at one mapping's file. */
struct opd_probe {
	struct op_job job;
	struct opd_files *files;
	struct mapped_file file;
	uint64_t root_device;
	/* Of a version that need not be held. */
	struct opd_stamp settled;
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

static struct mapped_file describe(const struct op_record *record, char path[PATH_MAX])
{
	bool is_deleted = opd_mapped_path(record->mmap.path, path);

	return (struct mapped_file){
		.path = path,
		.key = XXH3_64bits_withSeed(path, strlen(path), record->mmap.inode) | 1,
		.sighting = opd_sighting_of(record),
		.time = record->time,
		.may_be_scratch = opd_anon_is_memfd(path) ||
				  (is_deleted && (record->mmap.flags & MAP_SHARED)),
	};
}

static bool is_version_of(const struct opd_image *image, const struct mapped_file *file)
{
	return image->version.sighting.inode == file->sighting.inode &&
	       image->version.sighting.device == file->sighting.device &&
	       !strcmp(image->stored.name, file->path);
}

/* The version that a mapping must have got, going by earlier looks. */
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

static struct opd_image *same_version(const struct opd_files *files, const struct mapped_file *file,
				      const struct opd_version *version)
{
	struct opd_image *image = op_map_get(&files->images->by_key, file->key);

	for (; image; image = image->older)
		if (image->version.is_unknown == version->is_unknown &&
		    is_version_of(image, file) &&
		    !memcmp(&image->version.stamp, &version->stamp, sizeof(version->stamp)))
			break;
	return image;
}

static struct odb_image stored_as(const struct opd_files *files, const struct mapped_file *file)
{
	return (struct odb_image){ .name = file->path,
				   .kind = ODB_IMAGE_FILE,
				   .hash_seed = files->hash_seed };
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

static bool needs_holding(const struct opd_image *image)
{
	return image->fd < 0 &&
	       (image->keeping == OPD_UNKEPT || image->keeping == OPD_KEEPING_FAILED);
}

/* Takes *fd if the keeper may come to need it. */
static void accept_version(struct opd_files *files, struct opd_image *image,
			   const struct opd_version *version, int *fd)
{
	uint64_t checked_at = MAX(image->version.checked_at, version->checked_at);

	image->version = *version;
	image->version.checked_at = checked_at;
	if (image->keeping == OPD_KEEPING_FAILED)
		image->keeping = OPD_UNKEPT;
	if (needs_holding(image) && *fd >= 0 && files->images->held_count < MOST_HELD_FILES)
		opd_images_hold_file(files->images, image, op_take_fd(fd));
}

static struct opd_image *image_of(struct opd_files *files, const struct mapped_file *file,
				  const struct opd_version *version, int *fd)
{
	struct opd_image *image = same_version(files, file, version);

	if (!image) {
		struct odb_image stored = stored_as(files, file);

		image = opd_images_add_keyed(files->images, &stored, file->key);
		if (!image)
			return NULL;
		if (!version->is_unknown && !version->is_scratch) {
			image->keeping = OPD_UNKEPT;
			files->news_at = version->checked_at;
		}
	}
	accept_version(files, image, version, fd);
	return image;
}

static struct opd_version unknown_version(const struct mapped_file *file)
{
	return (struct opd_version){ .sighting = file->sighting,
				     .checked_at = file->time,
				     .is_unknown = true };
}

static struct opd_version version_found(const struct mapped_file *file,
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
static bool is_unchanged(const struct opd_found *found, uint64_t since)
{
	if (found->is_running || !found->stamp.links)
		return opd_file_time(found->stamp.modified) <= since &&
		       opd_file_time(found->stamp.born) <= since;
	return opd_file_time(found->stamp.changed) <= since;
}

static bool starts_like_elf(int path_fd)
{
	OP_AUTO(op_closep) int fd = opd_open_located(path_fd);
	char magic[SELFMAG];

	return fd >= 0 && read(fd, magic, SELFMAG) == SELFMAG && !memcmp(magic, ELFMAG, SELFMAG);
}

static void run_probe(struct op_job *job)
{
	struct opd_probe *probe = (struct opd_probe *)job;
	const struct mapped_file *file = &probe->file;
	uint64_t now = op_now();
	struct opd_found found;
	OP_AUTO(op_closep) int fd = opd_locate(file->path, &file->sighting, &found);

	if (fd < 0 || found.is_doubtful)
		return;
	if (file->may_be_scratch && !starts_like_elf(fd)) {
		probe->version = (struct opd_version){ .sighting = file->sighting,
						       .checked_at = now,
						       .is_scratch = true };
	} else if (is_unchanged(&found, file->time)) {
		probe->version = version_found(file, &found, now);
		if (memcmp(&found.stamp, &probe->settled, sizeof(found.stamp)) != 0)
			probe->fd = found.stamp.device == probe->root_device
					    ? op_take_fd(&fd)
					    : opd_unpin_mount(op_take_fd(&fd));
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
		probe->image = opd_image_hold(
			image_of(probe->files, &probe->file, &probe->version, &probe->fd));
	} else if (is_found && !probe->version.is_scratch) {
		probe->image->keeping = OPD_UNKEPT;
		accept_version(probe->files, probe->image, &probe->version, &probe->fd);
	}
	close_later(probe->files, probe->fd, &probe->version);
	if (probe->is_abandoned)
		free_probe(probe);
}

/* NULL if that user's files on that device keep us waiting already. */
static struct opd_probe *start_probe(struct opd_files *files, const struct mapped_file *file)
{
	struct op_lane lane = { opd_user_of(file->sighting.pid), file->sighting.device };
	const struct opd_image *newest = op_map_get(&files->images->by_key, file->key);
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
		.version = unknown_version(file),
		.fd = -1,
		.is_running = true,
	};
	probe->file.path = memcpy(probe->path, file->path, path_size);
	if (newest && !needs_holding(newest))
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

static void await(struct opd_files *files, const struct opd_probe *probe)
{
	uint64_t start = op_now();
	uint64_t debt = (MAX(files->waited_until, start) - start) / WAIT_PENALTY;
	uint64_t deadline = MIN(start + MAX(LONGEST_WAIT - MIN(debt, LONGEST_WAIT), SHORTEST_WAIT),
				probe->job.submitted_at + LONGEST_WAIT);

	for (size_t left; (left = op_worker_collect(files->finder)) && probe->is_running;) {
		uint64_t now = op_now();

		if (now >= deadline || !op_worker_wait(files->finder, left - 1, deadline - now))
			break;
	}
	files->waited_until = MAX(files->waited_until, start) + (op_now() - start) * WAIT_PENALTY;
}

/* The probe's image, or NULL. One that is too slow gets a stand-in, which it may yet resolve. */
static struct opd_image *conclude(struct opd_files *files, struct opd_probe *probe)
{
	if (!probe)
		return NULL;
	if (probe->is_running)
		await(files, probe);
	if (probe->is_running) {
		struct odb_image stored = stored_as(files, &probe->file);

		probe->image = opd_image_hold(opd_images_add(files->images, &stored));
		if (probe->image)
			probe->image->version = unknown_version(&probe->file);
	}

	struct opd_image *image = probe->image;

	abandon(probe);
	return image;
}

/* The usual case needs no worker: the path still leads to the file, and the kernel knows that. */
static struct opd_image *cached_version(struct opd_files *files, const struct mapped_file *file)
{
	uint64_t now = op_now();
	struct opd_found found;
	OP_AUTO(op_closep) int fd = opd_locate_cached(file->path, &file->sighting, &found);

	if (fd < 0 || file->may_be_scratch || !is_unchanged(&found, file->time))
		return NULL;

	struct opd_version version = version_found(file, &found, now);
	const struct opd_image *known = same_version(files, file, &version);

	if (found.stamp.device != files->root_device && (!known || needs_holding(known)))
		return NULL;
	return image_of(files, file, &version, &fd);
}

static uint64_t key_of(const struct op_record *record)
{
	return op_hash_mix(op_hash_mix(record->time, record->pid), record->mmap.start);
}

void opd_files_preview(struct opd_files *files, const struct op_record *record)
{
	char path[PATH_MAX];
	struct mapped_file file = describe(record, path);
	uint64_t key = key_of(record);

	if (!files->finder || known_version(files, &file) || cached_version(files, &file) ||
	    op_map_get(&files->probes, key))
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

static struct opd_image *find_version(struct opd_files *files, const struct mapped_file *file,
				      uint64_t key)
{
	struct opd_image *image = known_version(files, file);

	if (!image)
		image = conclude(files, take_preview(files, op_map_get(&files->probes, key)));
	if (!image)
		image = known_version(files, file);
	if (!image)
		image = cached_version(files, file);
	return image ? image : conclude(files, start_probe(files, file));
}

struct opd_image *opd_files_image(struct opd_files *files, const struct op_record *record,
				  uint32_t parent)
{
	char path[PATH_MAX];
	struct mapped_file file = describe(record, path);
	struct opd_version unknown = unknown_version(&file);
	int no_fd = -1;

	if (!file.sighting.relative)
		file.sighting.relative = parent;

	struct opd_image *image = files->finder ? find_version(files, &file, key_of(record)) : NULL;

	return image ? image : image_of(files, &file, &unknown, &no_fd);
}

static bool is_worth_holding(const struct opd_files *files, const struct opd_image *image,
			     uint64_t now)
{
	uint64_t seen = image->version.checked_at;

	if (image->is_unsettled || now <= seen)
		return true;
	return image->users && (image->version.stamp.device == files->root_device ||
				now < seen + LONGEST_HOLD_OFF_ROOT);
}

static void let_go(struct opd_files *files, uint64_t now, bool of_all)
{
	for (struct opd_image *image = LIST_FIRST(&files->images->held), *next; image;
	     image = next) {
		next = LIST_NEXT(image, held_link);
		if (of_all || !is_worth_holding(files, image, now))
			close_later(files, opd_images_take_file(files->images, image),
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
