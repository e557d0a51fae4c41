/* Follows the processes that run generated code, and saves the names that they give it. */
#pragma once

#include "daemon/opd_jit_reader.h"
#include "daemon/opd_log.h"
#include "daemon/opd_proc.h"
#include "libop/base/worker.h"

/** One program's run in one process. */
struct opd_jit {
	struct op_job job;
	struct opd_jits *owner;
	LIST_ENTRY(opd_jit) link;
	/* The id, the header and the end are also for others to read; the end is theirs to set. */
	struct opd_jit_facts facts;
	/* Set by the sampler. */
	bool is_sampled;
	/* By the sampler too: it was last seen in an excluded cgroup. */
	bool is_excluded;
	bool has_forked;
	/* Something else calls for a look. */
	bool is_due;
	uint64_t looked_at;
	bool is_looking;
	bool is_finished;
	/* The job's while it is looking. NULL before the first look. */
	struct opd_jit_reader *reader;
	struct opd_jit_look look;
};

/** The owner fills in the first five fields and zeroes the rest. */
struct opd_jits {
	struct opd_procs *procs;
	struct opd_vault *vault;
	struct opd_log *log;
	/* How finely samples in named code are timed. */
	uint64_t tick;
	/* A user other than root gets a quarter. */
	size_t most_readers;

	struct op_worker *worker;
	struct opd_parser *parser;
	/* The owner's to set: a process without samples may be one whose names must stay out. */
	bool has_exclusions;
	LIST_HEAD(, opd_jit) all;
	size_t reader_count;
	struct op_id last_id;
	/* Everything from before this has been sampled. */
	uint64_t now;
	/* When a process was last new to us, and when one last ran code that has names. */
	uint64_t news_at;
	uint64_t named_at;
};

/** Without this, no process is followed. */
int opd_jits_start(struct opd_jits *jits);

/** Returns false if a job is stuck, and may yet use the vault. */
bool opd_jits_free(struct opd_jits *jits);

/** @proc is about to map anonymous code: follow it, unless memory is short. */
void opd_jits_follow(struct opd_jits *jits, struct opd_proc *proc);

/** @child has been forked from @parent, which is followed. */
void opd_jits_inherit(struct opd_jits *jits, struct opd_proc *child, const struct opd_proc *parent);

/** Whether a mapping of @path is how a JIT announces its jitdump file. */
bool opd_jit_is_marker(const char *path);

/** @record is such a mapping, in @proc. */
void opd_jits_take_marker(struct opd_jits *jits, struct opd_proc *proc,
			  const struct op_record *record);

/** Every record from before @now has been delivered: look at the files of those that need it. */
void opd_jits_advance(struct opd_jits *jits, uint64_t now);

/** Wait up to @timeout for the looks that are due. Returns whether they are done. */
bool opd_jits_settle(struct opd_jits *jits, uint64_t timeout);

/** Make a look due for all that have had samples; @is_last if no more will come. */
void opd_jits_catch_up(struct opd_jits *jits, bool is_last);
