/* What the BPF programs and the recorder agree on. */
#pragma once

#include "libop/unwind/frame.h"

/** The programs' constants. */
struct opd_bpf_config {
	/* Leave the user frames to the kernel's chain of frame pointers. */
	uint32_t wants_chains;
	/* The most user frames. */
	uint32_t depth;
	/* A ring's number is its counter times this, plus its CPU. */
	uint32_t cpu_limit;
	uint32_t page_size;
	/* That of the event off-cpu, and whether it is for one cgroup. */
	uint32_t wait_counter;
	uint32_t has_cgroup;
	/* If not 0, only this process and its descendants are recorded. The kernel's own id. */
	uint32_t followed;
	/* The recorder's, by its inode. */
	uint32_t mount_namespace;
};

/** One content of a file, as the kernel can tell it. All zeros is the vDSO. */
struct opd_bpf_file {
	uint64_t inode;
	uint64_t size;
	/* Of the last change, in nanoseconds. */
	uint64_t changed;
	/* In the kernel's own encoding. */
	uint64_t device;
};

/* A table is a tree of pages, so that it takes memory as it comes, and never a wait for the
 * programs that are running. With its entry in the map, a page is just under 4 KiB. */
enum {
	OPD_BPF_PAGE_ROWS = 498,
	OPD_BPF_PAGE_RULES = 166,
	OPD_BPF_PAGE_LEVELS = 3,
	/* The number of the first page of rules. */
	OPD_BPF_RULE_PAGES = 1 << 30,
};

struct opd_bpf_table {
	/* Never 0, and never used twice. */
	uint32_t id;
	/* The root is the last page of rows. */
	uint16_t root;
	uint8_t levels;
	/* As in opd_familiar.h. */
	bool is_familiar;
};

struct opd_bpf_page_key {
	uint32_t table;
	uint32_t number;
};

union opd_bpf_page {
	/* The first row of the first page starts at 0, and the rows left over at UINT32_MAX. */
	struct opd_bpf_row {
		uint32_t start;
		/* A page of the next level, or at the last a rule. */
		uint32_t next;
	} rows[OPD_BPF_PAGE_ROWS];
	struct op_rule rules[OPD_BPF_PAGE_RULES];
};

/** How a walk has ended, if not with an enum op_step. */
enum {
	OPD_BPF_AT_DEPTH_LIMIT = 16,
	OPD_BPF_AT_UNMAPPED_CALLER,
	/* A handover follows the frames. */
	OPD_BPF_HANDED_OVER,
	/* The frames are the kernel's chain of frame pointers. */
	OPD_BPF_AS_CHAIN,
};

enum {
	OPD_BPF_MOST_FRAMES = 1024,
	/* What follows a report. A record has a size of 16 bits, and also holds the kernel's
	   frames. */
	OPD_BPF_LARGEST_STACK = 62 << 10,
};

enum opd_bpf_state { OPD_BPF_RUNNING, OPD_BPF_BLOCKED, OPD_BPF_RUNNABLE };

/** A sample's raw field, with the kernel's size of that in front. The user frames follow. */
struct opd_bpf_report {
	uint32_t size;
	uint16_t frame_count;
	uint8_t ending;
	/* enum opd_bpf_state */
	uint8_t state;
	uint64_t weight;
	/* Of data, if the event was asked for that. */
	uint64_t address;
};

/** The rest of the walk is up to the recorder. The stack follows, as far as there was room. */
struct opd_bpf_handover {
	/* It is not among the report's. */
	struct op_frame frame;
	/* The file that had no table, and the frame's place in it; or UINT64_MAX. */
	struct opd_bpf_file file;
	uint64_t offset;
	/* If that file has been deleted, its time of modification; or UINT64_MAX. */
	uint64_t modified_if_deleted;
	/* Tells the process, its program and its cgroup from others. */
	uint64_t task;
	/* Of a stack that does not fit or has a hole, the last so many bytes are from its outer
	 * end. That gets a walk across one large frame. */
	uint64_t outer_start;
	uint64_t outer_size;
};

/** Shared memory, for each ring. Copies take only half of a ring, so that they cost no samples. */
struct opd_bpf_allowance {
	/* The recorder renews it whenever it empties the ring. */
	int64_t bytes;
	uint64_t rest_of_cache_line[7];
};

/** Shared memory, by task modulo the count: whether the recorder keeps a task's samples, where the
 *  program has guessed wrong. Others' stacks are not copied. */
enum { OPD_BPF_VERDICTS = 1021 };

struct opd_bpf_verdict {
	uint64_t task;
	uint64_t until;
	bool is_recorded;
};

/** Shared memory, for the event off-cpu. */
struct opd_bpf_waiting {
	/* 0 until all the programs are attached. */
	uint64_t started_at;
	uint64_t period;
	/* Waits of threads beyond the limit. */
	uint64_t untimed;
};
