/* What the rings do not tell, put into records: the processes and BPF programs that were there
 * already, and the kernel's modules. Each record has a time at which it was true, so the kernel's
 * own records from then on apply on top of it. */
#pragma once

#include "daemon/opd_findings.h"

/** Scan process @pid, or with 0 all of them, under the directory @proc_fd. */
int opd_scan_processes(struct opd_findings *findings, int proc_fd, uint32_t pid);

/** Find where the kernel's text starts. */
int opd_scan_kernel(struct opd_findings *findings, int proc_fd);

struct opd_module {
	uint64_t address;
	uint32_t size;
	/* Differs for each load, as a rebuilt module often comes back at the same address. */
	uint64_t load;
	/* The time of its announcement. */
	uint64_t since;
	char name[64];
};

/** The modules at the last scan. All zeros is none. */
struct opd_modules {
	OP_ARRAY(struct opd_module) loaded;
	/* No later scan will report a change from before this time. */
	uint64_t valid_until;
	/* When the list was last read to its end. */
	uint64_t read_at;
	/* The kernel's count of uevents before that; 0 if the list has to be read again anyway. */
	uint64_t uevents;
};

/** Find the modules that have come or gone since the last call; cheap if none has. One that went
 *  is dated to that call and one that came to this, so between the two its addresses have no
 *  name. Those of the first call have no time. */
int opd_scan_modules(struct opd_findings *findings, int proc_fd, struct opd_modules *modules);

/** The present load of the module @name; 0 if it has none, or sysfs is out of reach. */
uint64_t opd_scan_module_load(int proc_fd, const char *name);

/** A number that changes when a module comes or goes. /proc/kallsyms skips lines if that happens
 *  while it is read, so the modules' symbols hold only if this is the same before and after. */
uint64_t opd_scan_modules_stamp(int proc_fd);

/** Announce the loaded BPF programs as the kernel would; none without CAP_SYS_ADMIN. They follow
 *  a KSYMBOL record without an address, which says that no such record is missing from then on. */
int opd_scan_bpf(struct opd_findings *findings);

/** Announce instead that KSYMBOL records will be missing: the same record, as an UNREGISTER. */
int opd_scan_bpf_never(struct opd_findings *findings);

/** Records were lost from @time on: take back what opd_scan_bpf() has found since. */
void opd_scan_bpf_retract(struct opd_findings *findings, uint64_t time);
