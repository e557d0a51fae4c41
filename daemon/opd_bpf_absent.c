/* Stands in for opd_bpf.c in a build without libbpf. Since loading fails, nothing else is called.
 */
#include <stdlib.h>

#include "daemon/opd_bpf.h"

#pragma GCC diagnostic ignored "-Wunused-parameter"
/* NOLINTBEGIN(misc-unused-parameters) */

int opd_bpf_load(const struct opd_bpf_options *options, struct opd_bpf **ret,
		 struct op_error *error)
{
	return op_fail(error, -ENOTSUP, "this build has no BPF program");
}

void opd_bpf_destroy(struct opd_bpf *bpf)
{
}

size_t opd_bpf_fixed_bytes(const struct opd_bpf *bpf)
{
	abort();
}

int opd_bpf_set_ring(struct opd_bpf *bpf, uint32_t counter, uint32_t cpu, int fd)
{
	abort();
}

struct opd_bpf_allowance *opd_bpf_allowance(struct opd_bpf *bpf, uint32_t counter, uint32_t cpu)
{
	abort();
}

int opd_bpf_attach(struct opd_bpf *bpf, uint32_t counter, int fd)
{
	abort();
}

struct opd_bpf_waiting *opd_bpf_waiting(struct opd_bpf *bpf)
{
	abort();
}

int opd_bpf_bell_fd(const struct opd_bpf *bpf)
{
	abort();
}

bool opd_bpf_hush(struct opd_bpf *bpf)
{
	abort();
}

void opd_bpf_tell(struct opd_bpf *bpf, struct opd_bpf_verdict verdict)
{
	abort();
}

int opd_bpf_set_page(struct opd_bpf *bpf, struct opd_bpf_page_key key,
		     const union opd_bpf_page *page)
{
	abort();
}

int opd_bpf_set_table(struct opd_bpf *bpf, const struct opd_bpf_file *file,
		      const struct opd_bpf_table *table)
{
	abort();
}

/* NOLINTEND(misc-unused-parameters) */
