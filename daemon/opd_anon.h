/* Code that comes from no file: JIT output, the heap or stack, and the vDSO. */
#pragma once

#include "daemon/opd_proc.h"

/** How much further apart two segments of a file can be in memory than in the file. */
enum { OPD_WIDEST_SEGMENT_GAP = 6 << 20 };

/** Whether a mapping of this name has no file behind it. */
bool opd_anon_matches(const char *path);

bool opd_anon_is_memfd(const char *path);
bool opd_anon_is_vdso(const char *path);

/** The image for a vDSO that @record maps. NULL if memory is short. */
struct opd_image *opd_anon_vdso(struct opd_images *images, const struct op_record *record);

/** The image for any other such mapping, which is about to enter @proc's. Likewise. */
struct opd_image *opd_anon_image(struct opd_images *images, const struct opd_proc *proc,
				 const struct op_record *record);

/** Give @child regions of its own in place of those that it has inherited, since from now on the
 *  same address can hold other code in it. */
void opd_anon_separate(struct opd_images *images, struct opd_proc *child);
