/* The files of a recording that was made elsewhere, or earlier. What is on this machine now names
 * their code only if the recording's owner vouches for it. */
#pragma once

#include "daemon/opd_proc.h"
#include "libop/perf/record.h"

struct opd_foreign {
	/* A descriptor of the very file that @mmap, of a file or the vDSO, has mapped; or -errno.
	 */
	int (*open)(void *context, const struct op_mmap *mmap);
	void *context;
	/* Where the running kernel's text starts, if that is the recording's kernel; or 0. */
	uint64_t kernel_start;
	/* Added to the records' times, gives those of the wall clock. */
	uint64_t wall_offset;
};

/** The image for @record; NULL if memory is short. It holds the file until the keeper takes that.
 */
struct opd_image *opd_foreign_image(const struct opd_foreign *foreign, struct opd_images *images,
				    uint64_t hash_seed, const struct op_record *record);

/** Close the files that had no samples. */
void opd_foreign_let_go(struct opd_images *images);

/** Whether @image, which @proc has just mapped, is a better guess at its program than the one that
 *  it has. Old kernels do not report an exec, and a scan lists mappings by address. */
bool opd_foreign_is_program(const struct opd_procs *procs, const struct opd_proc *proc,
			    const struct opd_image *image);
