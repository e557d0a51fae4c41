/* The recorder: takes records in time order from any source and counts samples in the store.
 * All calls, the sink's included, come from one thread. */
#pragma once

#include "daemon/opd_bpf.h"
#include "daemon/opd_familiar.h"
#include "daemon/opd_foreign.h"
#include "daemon/opd_hierarchy.h"
#include "daemon/opd_log.h"
#include "daemon/opd_vault.h"
#include "libdb/odb_model.h"
#include "libdb/odb_stats.h"
#include "libdb/odb_store.h"
#include "libop/perf/extras.h"
#include "libop/trace/branch.h"

struct opd_recorder_options {
	/* These two must outlive the recorder. */
	struct odb_store *store;
	struct opd_log *log;
	/* Indexed by the records' counter. */
	const struct odb_event *events;
	size_t event_count;
	/* Likewise, or NULL for none. */
	const struct op_extras *extras;
	/* Boot id and CPUs; the rest is ignored. */
	struct odb_info machine;
	uint64_t start;
	/* When the first slice starts, if sampling began later than the records. */
	uint64_t sampling_start;
	/* Slices end at multiples of this on the wall clock. */
	uint64_t slice;
	/* enum op_separate */
	unsigned separate;
	/* As in op_settings; NULL for all. */
	const char *images;
	/* Likewise; NULL for none. */
	const char *excluded_cgroups;
	/* What the records say about cgroups; NULL if it is all in samples and CGROUP records. */
	const struct opd_hierarchy *hierarchy;
	bool records_cmdline;
	/* Stacks are unwound by tables, and the kernel's chains have at most so many frames; or 0.
	 */
	uint32_t chain_depth_with_tables;
	/* Raw fields that are not among the extras are the BPF program's. */
	bool has_reports;
	/* That program, or NULL. It is used until the last sample, and no later. */
	struct opd_bpf *bpf;
	struct opd_scheduler scheduler;
	/* 0 for no limit. */
	uint64_t max_memory;
	uint64_t max_disk;
	/* The kernel's file, or NULL. */
	const char *vmlinux;
	/* How finely samples in a JIT's code are timed. Not 0, except in a replay. */
	uint64_t jit_tick;
	/* Learns from the previews, unless it is NULL. */
	struct opd_familiar *familiar;
	/* If not 0, keep only this process, from its exec or a scan on, and its descendants. */
	uint32_t follow_pid;
	/* The records are not of this machine's present, so its files say nothing about them. */
	bool is_replay;
	/* With that: where its files are to be had, or NULL. It must outlive the recorder. */
	const struct opd_foreign *foreign;
	/* It takes over from another, and like that one outlasts a disk that has no room. */
	bool is_sequel;
	/* 0 for the defaults. */
	size_t sfile_capacity;
	size_t table_size;
	/* The store's, or NULL for one without a budget. */
	struct opd_vault *vault;
};

struct opd_recorder;

/** Opens the first slice. */
int opd_recorder_create(const struct opd_recorder_options *options, struct opd_recorder **ret,
			struct op_error *error);

/** Accepts NULL. What was not sealed stays in live tables, as after a crash. */
void opd_recorder_destroy(struct opd_recorder *recorder);

struct op_sink opd_recorder_sink(struct opd_recorder *recorder);

/** For a recorder that has an event with ODB_EVENT_IS_CALLS. Branches come in order with the
 *  records of their process. */
struct op_branch_sink opd_recorder_branch_sink(struct opd_recorder *recorder);

/** Count the calls that are still open; no more branches will come. */
void opd_recorder_end_calls(struct opd_recorder *recorder);

/** When the open slice ends. Deliver the records before then, advance, and ask again. */
uint64_t opd_recorder_deadline(const struct opd_recorder *recorder);

/** Every record from before @time has been previewed. Returns the time from which on records had
 *  better wait for a command line, which is never for long; or UINT64_MAX. */
uint64_t opd_recorder_horizon(struct opd_recorder *recorder, uint64_t time);

/** Every record from before @time has been delivered: show them to readers, and tidy up. */
void opd_recorder_advance(struct opd_recorder *recorder, uint64_t time);

/** The samples after the last advance are of these @events, and go into a new slice. */
void opd_recorder_change_rate(struct opd_recorder *recorder, const struct odb_event *events,
			      bool is_slowed);

/** How often it would like to advance just now: new code has to be kept before it is gone. */
uint64_t opd_recorder_pace(const struct opd_recorder *recorder);

/** Begin to fetch whatever names are new; @is_the_end if no more records will come. */
void opd_recorder_catch_up(struct opd_recorder *recorder, bool is_the_end);

/** Wait up to @timeout until readers can name what they see. Returns whether they can. */
bool opd_recorder_identify(struct opd_recorder *recorder, uint64_t timeout);

/** Fails if samples go nowhere that a reader could find them. */
int opd_recorder_check(const struct opd_recorder *recorder, struct op_error *error);

/** Close the open slice and wait until all are sealed. The next advance opens a new one, and must
 *  come before any more samples. */
int opd_recorder_seal(struct opd_recorder *recorder, struct op_error *error);

/** Delete from images/ what neither a session nor a living process needs. */
int opd_recorder_prune(struct opd_recorder *recorder);

struct opd_recorder_status {
	/* Of all counters, since the start. */
	struct odb_stats stats;
	/* What the closed slices took as tables, which is more than they take sealed. */
	uint64_t bytes;
	/* Tasks started by the known ones. */
	uint64_t forks;
	size_t processes;
	size_t images;
	size_t sfiles;
	size_t cgroups;
	/* Of unwind tables in the kernel. */
	size_t shelved_bytes;
};

struct opd_recorder_status opd_recorder_status(const struct opd_recorder *recorder);
