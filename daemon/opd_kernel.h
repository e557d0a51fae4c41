/* The kernel's address space. Every address belongs to the kernel itself unless a module or a BPF
 * program lies over it. */
#pragma once

#include "daemon/opd_image.h"
#include "daemon/opd_maps.h"
#include "libop/perf/record.h"

/** OProfile's name for the running kernel, which scripts match on. */
#define OPD_KERNEL_NAME "/proc/kallsyms"

struct opd_kernel {
	struct opd_images *images;
	struct opd_image *core;
	opd_maps maps;
	uint8_t boot_id[16];
	/* The kernel that runs now is another, and its symbols must not be taken for these. */
	bool is_replay;
};

/** Set up the zeroed @kernel, which the caller frees whatever the result. */
int opd_kernel_init(struct opd_kernel *kernel, struct opd_images *images,
		    const uint8_t boot_id[16]);
void opd_kernel_free(struct opd_kernel *kernel);

/** Apply a KERNEL, MODULE or KSYMBOL record. KERNEL comes before any sample. */
void opd_kernel_update(struct opd_kernel *kernel, const struct op_record *record);

/** Records may be missing: forget the BPF programs, whose addresses are soon used again. */
void opd_kernel_forget_functions(struct opd_kernel *kernel);
