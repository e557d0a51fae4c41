/* The keeper secures what a report will need to name an image's addresses: a file's content hash,
 * or the symbols of kernel code. It works on a thread of its own, and only for images that were
 * sampled. An image's keeping field tells when it is done. */
#pragma once

#include "daemon/opd_image.h"
#include "daemon/opd_log.h"
#include "libop/base/clock.h"

/** How long we wait for it. An image that it has not reached by then is sealed as unresolved. */
#define OPD_KEEPER_PATIENCE (10 * OP_SECOND)

struct opd_keeper;

/** @images_fd is the store's images/ directory, which must stay open. */
int opd_keeper_create(int images_fd, struct opd_log *log, struct opd_keeper **ret);
void opd_keeper_destroy(struct opd_keeper *keeper);

/** Ask for an OPD_UNKEPT image to be kept. The work may not start before the next poll. */
void opd_keeper_request(struct opd_keeper *keeper, struct opd_image *image);

/** Start what was asked for and take in the results, waiting up to @timeout for all of them.
 *  Returns whether they are all in. */
bool opd_keeper_poll(struct opd_keeper *keeper, uint64_t timeout);
