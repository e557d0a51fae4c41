/* Made-up history: slices of ten seconds on a machine whose programs come and go. */
#pragma once

#include "libdb/odb_upkeep.h"
#include "libop/base/clock.h"
#include "tests/unit/tally.h"

#define CHRONICLE_SLICE (10 * OP_SECOND)
/* The wall time at which slice 1 starts: a midnight. */
#define CHRONICLE_START (20000 * OP_DAY)

enum { CHRONICLE_IMAGES = 4, CHRONICLE_FUNCTION_SIZE = 256 };

/** Images have the ids 1 and up, in this order. */
extern const char *const chronicle_images[CHRONICLE_IMAGES];

/** Knows functions of a fixed size. */
extern const struct odb_outliner chronicle_outliner;

/** Fill the empty @slice with so many samples, which depend only on the numbers. A third are in
 *  one stack of a server, and the rest are scattered over a build's processes. */
void chronicle_slice(struct odb_samples *slice, uint64_t sequence, size_t samples);

void chronicle_store(int dir_fd, struct odb_samples *slice);

/** Store the slices from @first to @last. */
void chronicle_write(int dir_fd, uint64_t first, uint64_t last, size_t samples);

/* These add to @tally what folding must not change. */

/** "APPLICATION CGROUP IMAGE" */
void chronicle_tally_images(struct tally *tally, const struct odb_samples *slice);
/** "SECONDS APPLICATION CGROUP", by the end of each moment. */
void chronicle_tally_moments(struct tally *tally, const struct odb_samples *slice);

/** The session at @path has the samples of these slices in both respects, and no others. */
void assert_chronicle(const char *path, uint64_t first, uint64_t last, size_t samples);
