/* Processes and their threads, as the side records describe them. Records arrive in time order.
 * When memory is short a task is simply not known, and its samples say so. */
#pragma once

#include "daemon/opd_hierarchy.h"
#include "daemon/opd_image.h"
#include "daemon/opd_label.h"
#include "daemon/opd_maps.h"
#include "libop/perf/record.h"

enum { OPD_SFILE_GUESSES = 4 };

struct opd_thread {
	struct opd_proc *proc;
	/* Equal for threads of one process, command and name, and never used for others. */
	uint64_t context;
	uint32_t tid;
	bool has_exited;
	/* For the sampler: the sfiles that it used last, which may be others' by now. */
	struct opd_sfile *sfile_guesses[OPD_SFILE_GUESSES];
	char comm[ODB_COMM_SIZE];
	/* When it was last known to live; once it has exited, when that was. */
	uint64_t seen_at;
	LIST_ENTRY(opd_thread) sibling;
	TAILQ_ENTRY(opd_thread) exited_link;
};

/** For opd_cgroups, as far as the samples do not tell. A child starts where its parent is. */
struct opd_whereabouts {
	/* Held; NULL if unknown. */
	struct opd_label *cgroups[OPD_TREES];
	/* Without reports of moves: whether /proc has shown the process itself, in which round that
	 * was last tried, and from when on the answer holds. */
	bool is_seen;
	uint64_t round;
	uint64_t since;
};

/** Lives as long as any of its threads, which need not include the first. */
struct opd_proc {
	opd_maps maps;
	uint32_t tgid;
	/* The next file that it maps is its program. Until then an exec counts for the old one. */
	bool awaits_application;
	/* The followed command, on its way into its program. */
	bool is_starting;
	/* Its mappings are the same before a gap and in the scan that will follow. */
	bool is_confirmed;
	uint64_t start_time;
	/* Its start, or its last exec. */
	uint64_t program_start;
	/* 0 if unknown. */
	uint32_t parent;
	/* NULL until the program has anonymous code. It belongs to opd_jits. */
	struct opd_jit *jit;
	/* NULL if unknown. */
	struct opd_image *application;
	struct opd_whereabouts where;
	/* Held; NULL if unknown. */
	struct opd_label *cmdline;
	/* The time of the record whose reading of /proc would give it one. */
	uint64_t cmdline_due;
	LIST_HEAD(, opd_thread) threads;
	/* What it had mapped when a gap began. */
	opd_maps doubted;
	/* As in opd_regions.h; empty unless samples have data addresses. */
	opd_maps regions;
};

struct opd_procs {
	struct op_map threads;
	struct op_map processes;
	TAILQ_HEAD(, opd_thread) exited;
	size_t exited_count;
	uint64_t last_context;
	/* What mappings may have come to take since they were last counted. */
	size_t bytes_added;
	/* Unmapping is not reported and every fork copies, so one user could fill memory. */
	size_t most_bytes;
	/* The application of kernel threads. */
	struct opd_image *kernel;
	/* Only one process and its descendants are known. */
	bool is_following;
	/* That process, until its exec or a scan has shown it. */
	uint32_t awaited_pid;
	struct opd_whereabouts awaited_where;
	uint64_t following_since;
	/* How many tasks the known ones have started. */
	uint64_t forks;
};

/** @follow_pid is 0 to know every process. */
void opd_procs_init(struct opd_procs *procs, struct opd_image *kernel, uint32_t follow_pid,
		    uint64_t now, size_t most_bytes);
void opd_procs_free(struct opd_procs *procs);

/** Apply a FORK, EXIT, COMM, PROCESS, GAP, STILL_MAPPED or SCAN_DONE record. */
void opd_procs_update(struct opd_procs *procs, const struct op_record *record);

/** Holds @cmdline, which may be NULL. */
void opd_procs_set_cmdline(struct opd_procs *procs, struct opd_proc *proc,
			   struct opd_label *cmdline);

/** Add a mapping to @proc. */
void opd_procs_map(struct opd_procs *procs, struct opd_proc *proc, struct opd_mapping mapping);

/** The same for a region. */
void opd_procs_map_region(struct opd_procs *procs, struct opd_proc *proc,
			  struct opd_mapping region);

/** Keep the mappings of all processes within a budget, at the cost of those that have the most.
 *  Returns whether any were dropped. Equal address spaces count once. */
bool opd_procs_trim(struct opd_procs *procs);

/** Forget the threads that exited long enough before @now for their last samples to be through. */
void opd_procs_reap(struct opd_procs *procs, uint64_t now);

/** The user of a process; if it has gone, that of the nearest ancestor that has not. */
uint32_t opd_procs_user(const struct opd_procs *procs, uint32_t pid);

/** When the last of its threads exited; 0 while any lives. */
uint64_t opd_proc_exit_time(const struct opd_proc *proc);

static inline struct opd_proc *opd_procs_process(const struct opd_procs *procs, uint32_t pid)
{
	return op_map_get(&procs->processes, pid);
}

static inline bool opd_procs_has_jit(const struct opd_procs *procs, uint32_t pid)
{
	const struct opd_proc *proc = opd_procs_process(procs, pid);

	return proc && proc->jit;
}

/** The thread, or failing that another of its process; NULL if the process is unknown. */
static inline struct opd_thread *opd_procs_thread(const struct opd_procs *procs, uint32_t pid,
						  uint32_t tid)
{
	struct opd_thread *thread = op_map_get(&procs->threads, tid);

	if (thread && thread->proc->tgid == pid)
		return thread;

	struct opd_proc *proc = opd_procs_process(procs, pid);

	return proc ? LIST_FIRST(&proc->threads) : NULL;
}
