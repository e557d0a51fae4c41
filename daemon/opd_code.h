/* The parts of the recorder that tell what code a mapping holds, and save what reports will need to
 * name it. */
#pragma once

#include "daemon/opd_budget.h"
#include "daemon/opd_file.h"
#include "daemon/opd_jit.h"
#include "daemon/opd_keeper.h"
#include "daemon/opd_shelf.h"
#include "daemon/opd_tables.h"

/** The owner fills in the first four fields and zeroes the rest. */
struct opd_code {
	struct opd_images *images;
	struct opd_procs *procs;
	const struct odb_store *store;
	/* NULL for a vault of its own. */
	struct opd_vault *given_vault;

	struct opd_vault *vault;
	struct opd_files files;
	struct opd_keeper keeper;
	struct opd_jits jits;
	/* Started only if stacks are unwound. */
	struct opd_tables tables;
	struct opd_shelf shelf;
};

/** In a replay of @kernel nothing on this machine is looked at. Free @code whatever the result. */
int opd_code_start(struct opd_code *code, const struct opd_kernel *kernel, uint64_t jit_tick,
		   struct opd_log *log);
/** After that: keep unwind tables, also for @bpf unless that is NULL. */
int opd_code_start_unwinding(struct opd_code *code, struct opd_bpf *bpf,
			     const struct opd_budget *budget);

void opd_code_free(struct opd_code *code);

/** Prepare for a mapping's record that will be delivered later. */
void opd_code_preview(struct opd_code *code, const struct op_record *record);

/** What @record maps in @proc. It has no image if it is no code, or if memory is short. */
struct opd_mapping opd_code_mapping(struct opd_code *code, struct opd_proc *proc,
				    const struct op_record *record);

/** The FORK of a process has been applied. */
void opd_code_fork(struct opd_code *code, const struct op_record *fork);

/** As opd_recorder_pace(), with the records before @now delivered. */
uint64_t opd_code_pace(const struct opd_code *code, uint64_t now);

/** A recording of this @length has ended, and should not be kept waiting for long. */
void opd_code_wind_up(struct opd_code *code, uint64_t length);

/** Delete from images/ what neither a session nor a living process needs. */
int opd_code_prune(struct opd_code *code);
