/* The clock that stands in for cycles on a machine that cannot count them. */
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <strings.h>
#include <sys/param.h>

#include "libop/base/cleanup.h"
#include "libop/base/clock.h"
#include "libop/base/file.h"
#include "libop/perf/event_sources.h"

#define CPUFREQ "/sys/devices/system/cpu/cpu0/cpufreq/"

enum { ASSUMED_MHZ = 2000, MHZ_STEP = 100 };

static const char *const vendor_names[] = {
	"CPU_CLK_UNHALTED",
	"CPU_CLK_THREAD_UNHALTED",
	"CPU_CYCLES",
	"CYCLES_NOT_IN_HALT",
	"GLOBAL_POWER_EVENTS",
	"PM_CYC",
	"PM_RUN_CYC",
	"UNHALTED_CORE_CYCLES",
	"UNHALTED_REFERENCE_CYCLES",
	NULL,
};

static const char *const vendor_masks[] = {
	"any",	    "bus",	  "core",	  "core_p",  "mandatory",    "ref",
	"ref_p",    "ref_tsc",	  "ref_xclk",	  "running", "ref_xclk_any", "thread",
	"thread_p", "thread_any", "thread_p_any", NULL,
};

static bool is_among(const char *text, size_t length, const char *const *names)
{
	while (*names && (strlen(*names) != length || strncasecmp(*names, text, length) != 0))
		names++;
	return *names;
}

bool op_cycles_has_name(const char *name)
{
	size_t length = strcspn(name, ":.");
	const char *mask = name[length] ? name + length + 1 : NULL;

	return is_among(name, length, vendor_names) &&
	       (!mask || is_among(mask, strlen(mask), vendor_masks));
}

bool op_lacks_cycles(enum op_event_use use)
{
	struct perf_event_attr attr = {
		.size = sizeof(attr),
		.type = PERF_TYPE_HARDWARE,
		.config = PERF_COUNT_HW_CPU_CYCLES,
		.sample_period = use == OP_FOR_SAMPLING ? OP_SECOND : 0,
		.disabled = 1,
		.exclude_kernel = 1,
	};
	OP_AUTO(op_closep) int fd = op_event_open(&attr, (struct op_scope){ 0, -1, -1 });

	/* A PMU without an interrupt can count, but not sample. */
	return fd == -ENOENT || fd == -ENODEV || fd == -EOPNOTSUPP;
}

static long mhz_of_cpuinfo(void)
{
	OP_AUTO(op_fclosep) FILE *file = fopen("/proc/cpuinfo", "re");
	char line[256];

	while (file && fgets(line, sizeof(line), file))
		if (!strncmp(line, "cpu MHz", strlen("cpu MHz")) && strchr(line, ':'))
			return strtol(strchr(line, ':') + 1, NULL, 10);
	return 0;
}

/* Fixed figures first, and rounded, so that two runs get the same period. */
static uint64_t nominal_mhz(void)
{
	long mhz = op_read_sysctl(CPUFREQ "base_frequency", 0) / 1000;

	if (mhz < MHZ_STEP)
		mhz = op_read_sysctl(CPUFREQ "cpuinfo_max_freq", 0) / 1000;
	if (mhz < MHZ_STEP)
		mhz = mhz_of_cpuinfo();
	return mhz < MHZ_STEP ? ASSUMED_MHZ : (uint64_t)(mhz + MHZ_STEP / 2) / MHZ_STEP * MHZ_STEP;
}

uint64_t op_cycles_to_period(uint64_t cycles, uint64_t mhz, uint64_t highest_rate)
{
	double period = MIN((double)cycles * 1000 / (double)mhz, (double)OP_DAY);

	return MAX(MAX((uint64_t)period, OP_SHORTEST_CLOCK_PERIOD), OP_SECOND / highest_rate);
}

static void warn_of_clock(const struct op_event *cycles, const struct op_event *clock, uint64_t mhz,
			  struct op_warner warner)
{
	char rate[128] = ", which counts nanoseconds";

	if (clock->period)
		snprintf(rate, sizeof(rate),
			 ", every %" PRIu64 " ns for %" PRIu64 " cycles at %" PRIu64 " MHz",
			 clock->period, cycles->period, mhz);
	op_warn(&warner,
		"this machine has no hardware counter for %s; using " OP_DEFAULT_EVENT " instead%s",
		cycles->name, rate);
}

bool op_event_fall_back(struct op_event *event, enum op_event_use use, struct op_warner warner)
{
	struct op_event clock;
	struct op_error never;

	if (event->is_default && warner.warn && op_lacks_cycles(use))
		op_warn(&warner,
			"the event 'default' is " OP_DEFAULT_EVENT "; this machine has no hardware "
			"counter for the cycles that it meant in OProfile");
	if (!event->counts_cycles || !op_lacks_cycles(use) ||
	    op_event_parse(OP_DEFAULT_EVENT, &clock, &never))
		return false;

	uint64_t mhz = nominal_mhz();

	if (event->period)
		clock.period = op_cycles_to_period(event->period, mhz, op_highest_sample_rate());
	clock.in_kernel = event->in_kernel;
	clock.in_user = event->in_user;
	warn_of_clock(event, &clock, mhz, warner);
	*event = clock;
	return true;
}
