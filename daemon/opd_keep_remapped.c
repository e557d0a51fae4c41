/* Some programs copy their code into anonymous memory at the same address, to get huge pages. A
 * JIT that is given the address of an unloaded library looks the same in the records, so we compare
 * the bytes. If they are the file's, the file's mapping comes back. */
#include <fcntl.h>
#include <string.h>
#include <sys/param.h>

#include "daemon/opd_anon.h"
#include "daemon/opd_keep.h"
#include "daemon/opd_procfs.h"
#include "libop/base/cleanup.h"

enum {
	BLOCK = 4096,
	MOST_BLOCKS_COMPARED = 256,
	/* Breakpoints and probes change a few. */
	ONE_MAY_DIFFER_IN = 8,
};

/* What may lie between two segments in memory and not in the file: a few pages of each size. */
static const uint32_t gaps[] = { 0,	   4 << 10,   8 << 10, 12 << 10, 16 << 10,
				 64 << 10, 128 << 10, 2 << 20, 4 << 20,	 OPD_WIDEST_SEGMENT_GAP };

struct remap_job {
	struct op_job job;
	struct opd_keeper *keeper;
	struct opd_image *region;
	struct opd_keep_target target;
	/* Where the copy starts in the file, if it is one. */
	uint64_t offset;
	bool is_copy;
	bool is_final;
	char path[];
};

static bool is_blank(const char *block)
{
	return !memcmp(block, block + 1, BLOCK - 1);
}

static bool matches(int memory_fd, int fd, const struct opd_sighting *copy, uint64_t offset)
{
	uint64_t blocks = (copy->end - copy->start) / BLOCK;
	uint64_t step = howmany(blocks, MOST_BLOCKS_COMPARED);
	uint64_t same = 0;
	uint64_t different = 0;

	for (uint64_t at = 0; at < blocks * BLOCK; at += step * BLOCK) {
		char in_memory[BLOCK];
		char in_file[BLOCK] = "";

		if (!opd_procfs_peek(memory_fd, copy->start + at, in_memory, BLOCK) ||
		    pread(fd, in_file, BLOCK, (off_t)(offset + at)) < 0)
			return false;
		if (is_blank(in_memory))
			continue;
		if (!memcmp(in_memory, in_file, BLOCK))
			same++;
		else if (++different > blocks / step / ONE_MAY_DIFFER_IN)
			return false;
	}
	return same && different * ONE_MAY_DIFFER_IN <= same + different;
}

static void run_remap_job(struct op_job *job)
{
	struct remap_job *remap = (struct remap_job *)job;
	const struct opd_sighting *copy = &remap->target.sighting;
	OP_AUTO(op_closep) int memory_fd = opd_procfs_open(copy->pid, "mem", O_RDONLY);
	OP_AUTO(op_closep) int fd = memory_fd < 0 ? -1 : opd_keep_open(&remap->target, -1);

	for (size_t i = 0; fd >= 0 && i < OP_COUNT_OF(gaps) && !remap->is_copy; i++) {
		remap->offset = copy->offset + gaps[i];
		remap->is_copy = matches(memory_fd, fd, copy, remap->offset);
	}
}

/* Over what is left of the region. */
static void restore(struct opd_keeper *keeper, struct opd_image *region, uint64_t offset)
{
	struct opd_proc *proc = opd_procs_process(keeper->procs, region->stored.tgid);
	struct opd_mapping file = region->replaced;

	for (uint64_t at = file.start; proc && at < file.end;) {
		size_t next = opd_maps_search(&proc->maps, at);

		if (next == proc->maps.count)
			return;

		struct opd_mapping piece = proc->maps.items[next];
		uint64_t start = MAX(piece.start, at);

		at = piece.end;
		if (piece.image == region)
			opd_maps_insert(&proc->maps,
					(struct opd_mapping){ start, MIN(at, file.end),
							      offset + (start - file.start),
							      file.image });
	}
}

static void finish_remap_job(struct op_job *job)
{
	struct remap_job *remap = (struct remap_job *)job;
	struct opd_image *region = remap->region;

	OPD_TRACE(remap->keeper->log, OP_VERBOSE_MISC, "misc: pid %u has %s of %s in its place",
		  region->stored.tgid, remap->is_copy ? "a copy" : "no copy", remap->path);
	if (remap->is_copy)
		restore(remap->keeper, region, remap->offset);
	region->is_being_compared = false;
	/* Until code has run there, the copying may not be over. */
	if (remap->is_copy || remap->is_final)
		opd_image_release(OP_TAKE(region->replaced.image));
	opd_keep_conclude(region, region->replaced.image ? OPD_UNKEPT : OPD_KEPT);
	free(remap);
}

void opd_keep_remapped(struct opd_keeper *keeper, struct opd_image *region)
{
	const struct opd_mapping *file = &region->replaced;
	size_t path_size = strlen(file->image->stored.name) + 1;
	struct remap_job *remap = malloc(sizeof(*remap) + path_size);

	if (!remap)
		return;
	*remap = (struct remap_job){
		.job = { run_remap_job, finish_remap_job,
			 .lane = { opd_procs_user(keeper->procs, region->stored.tgid),
				   OPD_LANE_MEMORY } },
		.keeper = keeper,
		.region = region,
		.is_final = region->sampled_pid,
		.target = { remap->path, file->image->version.sighting, file->image->version.stamp,
			    .is_fresh = true },
	};
	memcpy(remap->path, file->image->stored.name, path_size);
	remap->target.sighting.pid = region->stored.tgid;
	remap->target.sighting.start = file->start;
	remap->target.sighting.end = file->end;
	remap->target.sighting.offset = file->offset;
	region->is_being_compared = opd_keep_submit(keeper, &remap->job, region);
	if (!region->is_being_compared)
		free(remap);
}
