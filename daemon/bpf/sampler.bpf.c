/* The programs that run in the kernel. docs/stacks.md has the design. */
#include "daemon/bpf/report.bpf.h"

/* The kernel lends its helpers only to programs whose licence agrees with its own. So this program,
 * with the headers that it includes, is also under version 2 of the GPL. */
const char licence[] SEC("license") = "GPL";

/* The context of an event's program. */
struct event_context {
#ifdef OP_FOR_ARM64
	uint64_t registers[34];
#else
	uint64_t registers[21];
#endif
	uint64_t period;
};

/* Attached with the counter as its cookie. The event's own sample is dropped. */
SEC("perf_event") int op_sample(struct event_context *context)
{
	send_sample(context, (uint32_t)bpf_get_attach_cookie(context), bpf_get_smp_processor_id(),
		    context->period);
	return 0;
}
