/* A task's files under /proc. Most of them wait while its memory map is locked. */
#pragma once

#include "libop/base/buffer.h"
#include "libop/perf/record.h"

enum { OPD_LARGEST_MAPS = 256 << 20 };

/** As open(), with O_CLOEXEC. */
int opd_procfs_open(uint32_t task, const char *name, int flags);

/** The file's text, which lives in @buffer; NULL if the task has gone or is not ours to see. */
char *opd_procfs_read(uint32_t task, const char *name, struct op_buffer *buffer);

/** Parse a line of a maps file, which then holds the path. */
bool opd_procfs_mapping(char *line, struct op_mmap *mmap);

/** Read all @size bytes at @address, through a descriptor of a task's "mem". */
bool opd_procfs_peek(int memory_fd, uint64_t address, void *bytes, size_t size);
