/* The BPF programs of bpf/, loaded, and their maps. */
#pragma once

#include <stddef.h>

#include "daemon/bpf/shared.h"
#include "daemon/opd_scheduler.h"
#include "libop/base/error.h"

enum { OPD_BPF_PAGE_BYTES = 4096, OPD_BPF_MOST_FILES = 8192, OPD_BPF_MOST_THREADS = 1 << 16 };

struct opd_bpf_options {
	struct opd_bpf_config config;
	uint32_t counter_count;
	/* For pages of tables. */
	size_t table_bytes;
	/* NULL unless waits are to be timed. */
	const struct opd_scheduler *scheduler;
	/* With config.has_cgroup. */
	int cgroup_fd;
};

struct opd_bpf;

/** The error says what this build, this kernel or this process lacks. */
int opd_bpf_load(const struct opd_bpf_options *options, struct opd_bpf **ret,
		 struct op_error *error);

/** Accepts NULL. */
void opd_bpf_destroy(struct opd_bpf *bpf);

/** About what the maps take of the kernel's memory, without the pages of tables. */
size_t opd_bpf_fixed_bytes(const struct opd_bpf *bpf);

/** Send the samples of @counter on @cpu to the BPF output event @fd. */
int opd_bpf_set_ring(struct opd_bpf *bpf, uint32_t counter, uint32_t cpu, int fd);

/** That ring's; it lasts as long as @bpf. */
struct opd_bpf_allowance *opd_bpf_allowance(struct opd_bpf *bpf, uint32_t counter, uint32_t cpu);

/** Take over the samples of the event @fd. Returns a descriptor that keeps it so, or -errno. */
int opd_bpf_attach(struct opd_bpf *bpf, uint32_t counter, int fd);

/** What steers the timing of waits, which starts with the first started_at; it lasts as long as
 *  @bpf. */
struct opd_bpf_waiting *opd_bpf_waiting(struct opd_bpf *bpf);

/** Readable from when the program has met code that may not last, until opd_bpf_hush(). */
int opd_bpf_bell_fd(const struct opd_bpf *bpf);

/** Returns whether the bell has rung. One thread at a time, which may be another than for the rest.
 */
bool opd_bpf_hush(struct opd_bpf *bpf);

void opd_bpf_tell(struct opd_bpf *bpf, struct opd_bpf_verdict verdict);

/* These two add an entry, or with a value of NULL delete it. -EEXIST if there is one already. */
int opd_bpf_set_page(struct opd_bpf *bpf, struct opd_bpf_page_key key,
		     const union opd_bpf_page *page);
int opd_bpf_set_table(struct opd_bpf *bpf, const struct opd_bpf_file *file,
		      const struct opd_bpf_table *table);
