/* The keeper secures what a report will need to name an image's addresses: a file's content hash
 * and a copy of it, or the symbols of kernel code. It works on threads of its own, and only for
 * images that were sampled. An image's keeping field tells when it is done. */
#pragma once

#include "daemon/opd_kernel.h"
#include "daemon/opd_log.h"
#include "daemon/opd_proc.h"
#include "daemon/opd_vault.h"
#include "libop/base/clock.h"
#include "libop/base/worker.h"

/** How long we wait for it. An image that it has not reached by then is sealed as unresolved. */
#define OPD_KEEPER_PATIENCE (10 * OP_SECOND)

typedef OP_ARRAY(struct opd_image *) opd_image_list;

/** The owner fills in the first five fields and zeroes the rest. */
struct opd_keeper {
	struct opd_images *images;
	struct opd_procs *procs;
	const struct opd_kernel *kernel;
	struct opd_vault *vault;
	struct opd_log *log;

	struct op_worker *worker;
	/* How often images/ has been pruned, which may take a copy that a job has just made. */
	unsigned prunings;
	/* Collected, because one pass over the kernel's symbols serves them all. */
	opd_image_list kernel_images;
};

int opd_keeper_start(struct opd_keeper *keeper);

/** Returns false if a job is stuck, and may yet use the vault. */
bool opd_keeper_free(struct opd_keeper *keeper);

/** Ask for an OPD_UNKEPT image to be kept. The work may not start before the next poll. */
void opd_keeper_request(struct opd_keeper *keeper, struct opd_image *image);

/** A region has just taken the place of a file's mapping: settle before its samples come, if that
 *  takes little waiting, whether it is a copy. */
void opd_keeper_compare(struct opd_keeper *keeper, struct opd_image *region);

/** @store has a new images/, so what was kept is to be kept again when it next enters a table. */
int opd_keeper_start_over(struct opd_keeper *keeper, const struct odb_store *store);

/** Start what was asked for and take in the results, waiting up to @timeout for them. Returns
 *  whether all are in that we still have patience for. */
bool opd_keeper_poll(struct opd_keeper *keeper, uint64_t timeout);
