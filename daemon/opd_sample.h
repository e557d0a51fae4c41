/* The per-sample path: from a decoded sample to a count in a live table. It allocates nothing,
 * makes no system call and compares no string. It calls out only when a table is full, or for
 * a cgroup or an unwind table that has to be looked up. */
#pragma once

#include "daemon/opd_callers.h"
#include "daemon/opd_cgroups.h"
#include "daemon/opd_details.h"
#include "daemon/opd_kernel.h"
#include "daemon/opd_proc.h"
#include "daemon/opd_sfile.h"
#include "daemon/opd_slices.h"
#include "daemon/opd_thread_stack.h"

enum {
	OPD_CPU_MEMOS = 256,
	OPD_USER_RANGES = 3,
};

/** A mapping that was just sampled, and its sfile, pinned. */
struct opd_range_memo {
	uint64_t start;
	/* 0 if it matches nothing. */
	uint64_t size;
	/* Added to an address, gives the offset. */
	uint64_t bias;
	struct opd_sfile *sfile;
};

/** What a CPU ran last; mostly it still does. */
struct opd_cpu_memo {
	uint32_t pid;
	uint32_t tid;
	uint32_t cpu;
	bool is_valid;
	/* Not a descendant of the followed process, or in an excluded cgroup. */
	bool is_filtered;
	uint8_t next_range;
	/* As the samples have it. */
	uint64_t cgroup_id;
	/* Held; NULL if unknown. */
	struct opd_label *cgroup;
	/* NULL if the task is unknown. */
	struct opd_thread *thread;
	/* The user ranges are replaced in turn; the last one is the kernel's. */
	struct opd_range_memo ranges[OPD_USER_RANGES + 1];
};

/** The callers that were stored last, outermost first. Mostly the next sample's start alike. */
struct opd_path_memo {
	/* NULL if there are none. */
	const struct odb_table *table;
	size_t length;
	struct opd_path_step {
		uint64_t offset;
		uint32_t image;
		uint32_t node;
	} steps[OP_MAX_DEPTH + 1];
};

/** The owner fills in everything before the memos and zeroes the rest. */
struct opd_sampler {
	struct opd_images *images;
	struct opd_kernel *kernel;
	struct opd_procs *procs;
	struct opd_cgroups *cgroups;
	struct opd_sfiles *sfiles;
	struct opd_slices *slices;
	struct opd_log *log;
	unsigned separate;
	/* Memory is limited: a table that cannot grow folds new stacks while its slice is young. */
	bool may_fold;
	/* Then the id 0 is the idle task's, and a process that maps no file is the kernel's own. */
	bool is_import;
	/* Samples from before this are late. */
	uint64_t now;
	/* Replace the open slice, forgetting all handles and places. */
	void (*on_full_table)(void *owner, uint64_t time);
	void *owner;

	struct opd_cpu_memo memos[OPD_CPU_MEMOS];
	/* The memos from here on have never been used. */
	size_t memos_used;
	struct opd_path_memo path;
	/* The current sample's. The owner sets them up too. */
	struct opd_callers callers;
	struct opd_details details;
};

/** An op_sink's sample(), with the sampler as its context. */
void opd_sampler_add(void *context, const struct op_sample *sample);

/** Count a traced call for the task and counter of @owner. */
void opd_sampler_add_call(struct opd_sampler *sampler, const struct op_sample *owner,
			  const struct opd_call *call);

/** A slice has been opened. */
void opd_sampler_take_tables(struct opd_sampler *sampler);

/** Call before a process changes or goes. */
void opd_sampler_forget_process(struct opd_sampler *sampler, uint32_t pid);

/** Call before anything else changes that samples are resolved through. */
void opd_sampler_forget_all(struct opd_sampler *sampler);
