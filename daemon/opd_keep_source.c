/* Opens the version of a file, or the vDSO, that an image stands for. */
#include <fcntl.h>
#include <link.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/param.h>

#include "daemon/opd_keep.h"
#include "daemon/opd_procfs.h"
#include "libop/base/cleanup.h"
#include "libop/base/file.h"

enum { LARGEST_VDSO = 1 << 20 };

static bool has_same_content(const struct opd_keep_target *target, const struct opd_found *found,
			     int path_fd)
{
	const struct opd_stamp *then = &target->stamp;
	const struct opd_stamp *now = &found->stamp;
	uint64_t changed = opd_file_time(now->changed);

	if (now->device != then->device || now->born != then->born)
		return false;
	/* A mapping shows what the file has at the time, so a change before all samples is no
	 * matter. */
	if (changed && changed + opd_file_time_slack() < target->unsampled_until)
		return true;
	if (now->size != then->size || (now->modified != then->modified && !found->is_running))
		return false;
	if (now->changed == then->changed || found->is_running)
		return true;
	/* Anyone can set the time of modification back, so a change needs another explanation. */
	return (now->links != then->links || opd_has_moved(path_fd, target->path)) &&
	       (!target->fingerprint ||
		target->fingerprint == opd_fingerprint(path_fd, now->size, true));
}

int opd_keep_open(const struct opd_keep_target *target, int held_fd)
{
	struct opd_found found = { 0 };
	uint64_t inode;

	if (held_fd >= 0 && !opd_stamp_file(held_fd, &found.stamp, &inode) &&
	    has_same_content(target, &found, held_fd))
		return opd_open_located(held_fd);

	OP_AUTO(op_closep) int path_fd = opd_locate(target->path, &target->sighting, &found);

	if (path_fd < 0)
		return path_fd;
	/* Another process may have started the file anew since it changed. */
	found.is_running &= target->is_fresh;
	return has_same_content(target, &found, path_fd) ? opd_open_located(path_fd) : -ESTALE;
}

static int as_file(const void *bytes, size_t size)
{
	OP_AUTO(op_closep) int fd = memfd_create("vdso", MFD_CLOEXEC);
	int err = fd < 0 ? op_errno() : op_write_all(fd, bytes, size);

	return err ? err : op_take_fd(&fd);
}

static int open_own_vdso(void)
{
	/* NOLINTNEXTLINE(performance-no-int-to-ptr) */
	const ElfW(Ehdr) *header = (const void *)getauxval(AT_SYSINFO_EHDR);

	return header ? as_file(header, header->e_shoff + header->e_shnum * header->e_shentsize)
		      : -ENOENT;
}

/* A process can write to its vDSO, so what we read serves for that process alone. */
static int open_other_vdso(const struct opd_sighting *sighting)
{
	size_t size = MIN(sighting->end - sighting->start, LARGEST_VDSO);
	OP_AUTO(op_closep) int memory_fd = opd_procfs_open(sighting->pid, "mem", O_RDONLY);
	OP_AUTO(op_freep) char *bytes = malloc(size + 1);

	if (!bytes || sighting->offset || !opd_procfs_peek(memory_fd, sighting->start, bytes, size))
		return -ENOENT;
	return as_file(bytes, size);
}

int opd_keep_open_source(const struct opd_keep_source *source, int held_fd)
{
	if (source->kind == OPD_FILE_ON_DISK)
		return opd_keep_open(&source->target, held_fd);
	return source->kind == OPD_OWN_VDSO ? open_own_vdso()
					    : open_other_vdso(&source->target.sighting);
}

/* The process that was just sampled is the likeliest to be there still. */
static struct opd_keep_target target_of(const struct opd_keeper *keeper,
					const struct opd_image *image)
{
	const struct opd_mapping *mapping = opd_keep_mapping(keeper, image);
	struct opd_keep_target target = { .sighting = image->version.sighting,
					  .stamp = image->version.stamp,
					  .fingerprint = image->version.fingerprint,
					  .unsampled_until = image->unsampled_until };

	if (!mapping || image->version.is_held_only)
		return target;
	target.is_fresh = true;
	if (target.sighting.pid != image->sampled_pid)
		target.sighting.relative = target.sighting.pid;
	target.sighting.pid = image->sampled_pid;
	target.sighting.start = mapping->start;
	target.sighting.end = mapping->end;
	target.sighting.offset = mapping->offset;
	return target;
}

struct opd_keep_source opd_keep_source_of(const struct opd_keeper *keeper,
					  const struct opd_image *image)
{
	struct opd_keep_source source = {
		.kind = image->stored.kind == ODB_IMAGE_FILE || image->version.is_held_only
				? OPD_FILE_ON_DISK
			: image == keeper->images->vdso ? OPD_OWN_VDSO
							: OPD_OTHER_VDSO,
		.target = target_of(keeper, image),
	};

	if (source.kind != OPD_OWN_VDSO)
		source.lane.user = opd_procs_user(keeper->procs, source.target.sighting.pid);
	source.lane.subject =
		source.kind == OPD_FILE_ON_DISK ? source.target.sighting.device : OPD_LANE_VDSOS;
	return source;
}
