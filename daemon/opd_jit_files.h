/* Opens the files in which a process names its code, with no more rights than its user has. */
#pragma once

#include "daemon/opd_jit_reader.h"

/** What we know of the process, kept so that its files can be found after it has gone. */
struct opd_jit_process {
	uint32_t pid;
	/* Its pid in its own namespace. */
	uint32_t inner_pid;
	uint32_t user;
	uint32_t group;
	/* Its directory in /proc, and its /tmp unless that is ours; or -1. */
	int proc_fd;
	int tmp_fd;
	bool has_our_tmp;
};

void opd_jit_process_open(struct opd_jit_process *process, uint32_t pid);
void opd_jit_process_close(struct opd_jit_process *process);

/** False once it has been reaped, from when its pid and its files may be another's. */
bool opd_jit_process_exists(const struct opd_jit_process *process);

/** Look again at its user and its /tmp, which may have changed. */
void opd_jit_process_inspect(struct opd_jit_process *process);

/* These return a descriptor for reading; -ENOENT; or -EPERM if there is something else than a
 * regular file that belongs to the process's user or to root, and that this user can read. */
int opd_jit_open_map(const struct opd_jit_process *process);
int opd_jit_open_dump(const struct opd_jit_process *process, const struct opd_jit_dump *dump);
