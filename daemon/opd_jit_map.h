/* Follows a perf map, which may be stale, grow, or be written anew, and dates its lines. */
#pragma once

#include "daemon/opd_jit_files.h"
#include "daemon/opd_jit_log.h"

struct opd_jit_map {
	struct opd_jit_account account;
	uint64_t inode;
	/* Of the file when it was last read to its end, and of the part that was parsed. */
	struct opd_stamp stamp;
	uint64_t fingerprint;
	/* The latest time of its entries so far. */
	uint64_t announced_until;
	/* What it has is from before this process. */
	bool is_stale;
	bool is_being_rewritten;
	bool has_warned;
};

/** Open the map, or the file that has replaced it. One that has gone stays open. */
void opd_jit_map_find(struct opd_jit_map *map, struct opd_jit_log *log,
		      const struct opd_jit_process *process);

/** Save what is new in it. */
void opd_jit_map_read(struct opd_jit_map *map, struct opd_jit_log *log,
		      const struct opd_jit_process *process);
