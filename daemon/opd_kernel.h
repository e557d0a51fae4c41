/* The kernel's address space. Every address belongs to the kernel itself unless a module or a BPF
 * program lies over it. */
#pragma once

#include "daemon/opd_foreign.h"
#include "daemon/opd_image.h"
#include "daemon/opd_maps.h"
#include "libop/perf/record.h"

struct opd_kernel {
	struct opd_images *images;
	struct opd_image *core;
	opd_maps maps;
	uint8_t boot_id[16];
	/* The kernel that runs now is another, and its symbols must not be taken for these. */
	bool is_replay;
	/* NULL unless it is that of an imported recording. */
	const struct opd_foreign *foreign;
	/* A function's end could go unnoticed, so none is named. */
	bool misses_functions;
};

/** Set up the zeroed @kernel, which the caller frees whatever the result. @vmlinux may be NULL. */
int opd_kernel_init(struct opd_kernel *kernel, struct opd_images *images, const uint8_t boot_id[16],
		    const char *vmlinux);
void opd_kernel_free(struct opd_kernel *kernel);

/** Apply a KERNEL, MODULE or KSYMBOL record. KERNEL comes before any sample. Returns NULL, or a
 *  module that has just been loaded: it may soon be gone, so its symbols should be saved now. */
struct opd_image *opd_kernel_update(struct opd_kernel *kernel, const struct op_record *record);

/** Records may be missing: forget the BPF programs, whose addresses are soon used again, and name
 *  none until they have been scanned. */
void opd_kernel_forget_functions(struct opd_kernel *kernel);

/** Whether the load that @module stands for still lasts. Ask after reading its symbols: if it does
 *  not, they may be those of another. Any thread may call this. */
bool opd_kernel_is_loaded(int proc_fd, const uint8_t boot_id[16], const struct odb_image *module);
