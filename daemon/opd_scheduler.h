/* Where this kernel lets a BPF program see a task run again. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

struct opd_scheduler {
	/* sched_exit_tp, from Linux 6.15. */
	bool has_tracepoint;
	/* Otherwise a function for a kprobe, by the name that the compiler gave it; or "". */
	char function[64];
	/* Its code. The frames that it has called are those of the probe. Empty if that is hidden.
	 */
	uint64_t start;
	uint64_t end;
};

struct opd_scheduler opd_scheduler_find(FILE *kallsyms);
