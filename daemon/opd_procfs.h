/* A task's files under /proc. Most of them wait while its memory map is locked. */
#pragma once

#include "libop/base/buffer.h"
#include "libop/perf/record.h"

enum { OPD_LARGEST_MAPS = 256 << 20 };

/** As open(), with O_CLOEXEC. */
int opd_procfs_open(uint32_t task, const char *name, int flags);

/** The file's text, which lives in @buffer; NULL if the task has gone or is not ours to see. */
char *opd_procfs_read(uint32_t task, const char *name, struct op_buffer *buffer);

/** The kernel's flags. */
enum {
	OPD_TASK_EXITING = 0x4,
	OPD_TASK_WORKQUEUE_WORKER = 0x20,
	OPD_TASK_KERNEL_THREAD = 0x200000,
};

struct opd_task {
	const char *comm;
	/* It sleeps in the kernel, where signals do not reach it. */
	bool is_held_up;
	uint32_t parent;
	uint64_t flags;
	/* Up to a tick early. */
	uint64_t start_time;
};

/** Parse a stat file, which then holds the name. Accepts NULL. */
bool opd_procfs_task(char *text, struct opd_task *task);

/** Parse a line of a maps file, which then holds the path. */
bool opd_procfs_mapping(char *line, struct op_mmap *mmap);

/** Read all @size bytes at @address, through a descriptor of a task's "mem". */
bool opd_procfs_peek(int memory_fd, uint64_t address, void *bytes, size_t size);
