/* The programs that run in the kernel. docs/stacks.md has the design. */
#include "daemon/bpf/waits.bpf.h"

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
	uint64_t address;
};

/* Attached with the counter as its cookie. The event's own sample is dropped. */
SEC("perf_event") int op_sample(struct event_context *context)
{
	struct sample sample = take_sample(context, (uint32_t)bpf_get_attach_cookie(context),
					   bpf_get_smp_processor_id());

	if (sample.walk)
		sample.walk->report.address = context->address;
	send_sample(context, &sample, OPD_BPF_RUNNING, context->period);
	return 0;
}

/* The arguments: whether the task is preempted, and the task. */
SEC("tp_btf/sched_switch") int op_leave(uint64_t *arguments)
{
	note_leaving((const void *)arguments[1], (uint8_t)arguments[0]);
	return 0;
}

SEC("tp_btf/sched_waking") int op_wake(uint64_t *arguments)
{
	note_waking((const void *)arguments[0]);
	return 0;
}

/* One of these two is loaded. The argument: whether there has been a switch. */
SEC("raw_tp/sched_exit_tp") int op_return(uint64_t *arguments)
{
	if ((uint8_t)arguments[0])
		note_return(arguments);
	return 0;
}

SEC("kprobe") int op_return_probe(void *registers)
{
	note_return(registers);
	return 0;
}
