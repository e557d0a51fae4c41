/* probe task|kernel|system|cycles: succeeds if the kernel lets us sample that. The tests ask this
 * program, so that a fault in the profiler cannot make them skip. */
#include <linux/perf_event.h>
#include <sched.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

int main(int argc, char **argv)
{
	const char *what = argc > 1 ? argv[1] : "task";
	struct perf_event_attr attr = {
		.size = sizeof(attr),
		.type = PERF_TYPE_SOFTWARE,
		.config = PERF_COUNT_SW_CPU_CLOCK,
		.sample_period = 1000000,
		.disabled = 1,
		.exclude_kernel = strcmp(what, "kernel") != 0,
	};

	if (!strcmp(what, "cycles")) {
		attr.type = PERF_TYPE_HARDWARE;
		attr.config = PERF_COUNT_HW_CPU_CYCLES;
	}
	return syscall(SYS_perf_event_open, &attr, strcmp(what, "system") ? 0 : -1, sched_getcpu(),
		       -1, 0) < 0;
}
