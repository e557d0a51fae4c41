/* Code that comes from no file: JIT output, the heap or stack, and the vDSO. */
#pragma once

#include "daemon/opd_image.h"
#include "daemon/opd_maps.h"
#include "libop/perf/record.h"

/** Whether a mapping of this name has no file behind it. */
bool opd_anon_matches(const char *path);

/** The image for such a mapping, which is about to enter @maps. NULL if memory is short. */
struct opd_image *opd_anon_image(struct opd_images *images, const opd_maps *maps,
				 const struct op_record *record);
