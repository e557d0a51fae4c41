/* What the rings do not tell, read from /proc and put into records: the processes that were
 * running already, and the kernel's modules. Each record has the time at which we began to look,
 * so the kernel's own records from then on apply on top of it. */
#pragma once

#include "daemon/opd_findings.h"

/** Scan process @pid, or with 0 all of them, under the directory @proc_fd. */
int opd_scan_processes(struct opd_findings *findings, int proc_fd, uint32_t pid);

struct opd_module {
	uint64_t address;
	uint32_t size;
	/* Differs for each load, as a rebuilt module often comes back at the same address. */
	uint64_t load;
	char name[64];
};

/** The modules at the last scan. All zeros is none. */
struct opd_modules {
	OP_ARRAY(struct opd_module) loaded;
};

/** Find where the kernel's text starts. */
int opd_scan_kernel(struct opd_findings *findings, int proc_fd);

/** Find the modules that have come or gone since the last call. */
int opd_scan_modules(struct opd_findings *findings, int proc_fd, struct opd_modules *modules);
