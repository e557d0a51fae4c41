#include "libop/control/sampling.h"

#include <strings.h>

#include "libop/base/cleanup.h"
#include "libop/base/clock.h"
#include "libop/base/parse.h"
#include "libop/perf/extras.h"

#define HIGHEST_FREQUENCY 100000
#define SHORTEST_SLICE (100 * OP_MILLISECOND)
#define LONGEST_SLICE OP_DAY
#define SMALLEST_RING (16 << 10)
#define LARGEST_RING (1 << 30)

const struct op_flag_name op_separate_names[] = {
	{ "lib", OP_SEPARATE_LIB },
	{ "kernel", OP_SEPARATE_KERNEL | OP_SEPARATE_LIB },
	{ "thread", OP_SEPARATE_THREAD },
	{ "cpu", OP_SEPARATE_CPU },
	{ "none", 0 },
	{ "library", OP_SEPARATE_LIB },
	{ "all", OP_SEPARATE_ALL },
	{ NULL, 0 },
};

const struct op_flag_name op_verbose_names[] = {
	{ "sfile", OP_VERBOSE_SFILE },
	{ "samples", OP_VERBOSE_SAMPLES },
	{ "arcs", OP_VERBOSE_ARCS },
	{ "module", OP_VERBOSE_MODULE },
	{ "misc", OP_VERBOSE_MISC },
	{ "none", 0 },
	{ "all", OP_VERBOSE_ALL },
	/* OProfile's classes for parts that we do not have. */
	{ "ext", OP_VERBOSE_MISC },
	{ "debug", OP_VERBOSE_MISC },
	{ "record", OP_VERBOSE_MISC },
	{ "convert", OP_VERBOSE_MISC },
	{ NULL, 0 },
};

const struct op_flag_name op_extra_names[] = {
	{ "addr", OP_EXTRA_ADDR },
	{ "weight", OP_EXTRA_WEIGHT },
	{ "data-src", OP_EXTRA_DATA_SRC },
	{ "transaction", OP_EXTRA_TRANSACTION },
	{ "regs", OP_EXTRA_REGS },
	{ "raw", OP_EXTRA_RAW },
	{ "branches", OP_EXTRA_BRANCHES },
	{ "branch-calls", OP_EXTRA_BRANCH_CALLS },
	{ "none", 0 },
	{ NULL, 0 },
};

int op_set_events(struct op_settings *settings, char *list, struct op_error *error)
{
	for (const char *item; (item = op_next_event(&list));) {
		if (settings->event_count == OP_MAX_EVENTS)
			return op_fail(error, -EINVAL, "at most %d events at once", OP_MAX_EVENTS);

		struct op_event *event = &settings->events[settings->event_count++];
		int err = op_event_parse(item, event, error);

		if (err)
			return err;
		if (op_event_is_wait(event) &&
		    event != &settings->events[op_settings_wait_event(settings)])
			return op_fail(error, -EINVAL, OP_WAIT_EVENT " can be given only once");
	}
	return 0;
}

int op_set_frequency(struct op_settings *settings, char *text, struct op_error *error)
{
	if (!op_parse_number(text, HIGHEST_FREQUENCY, &settings->frequency) || !settings->frequency)
		return op_fail(error, -EINVAL, "'%s' is not a number of Hz from 1 to %d", text,
			       HIGHEST_FREQUENCY);
	return 0;
}

int op_set_separate(struct op_settings *settings, char *list, struct op_error *error)
{
	return op_flags_parse(list, op_separate_names, &settings->separate, error);
}

static int switch_separation(struct op_settings *settings, unsigned flag, const char *text,
			     struct op_error *error)
{
	int is_on = op_parse_switch(text, error);

	if (is_on < 0)
		return is_on;
	settings->separate = is_on ? settings->separate | flag : settings->separate & ~flag;
	if (settings->separate & OP_SEPARATE_KERNEL)
		settings->separate |= OP_SEPARATE_LIB;
	return 0;
}

int op_set_separate_lib(struct op_settings *settings, char *text, struct op_error *error)
{
	return switch_separation(settings, OP_SEPARATE_LIB, text, error);
}

int op_set_separate_kernel(struct op_settings *settings, char *text, struct op_error *error)
{
	return switch_separation(settings, OP_SEPARATE_KERNEL, text, error);
}

int op_set_separate_thread(struct op_settings *settings, char *text, struct op_error *error)
{
	return switch_separation(settings, OP_SEPARATE_THREAD, text, error);
}

int op_set_separate_cpu(struct op_settings *settings, char *text, struct op_error *error)
{
	return switch_separation(settings, OP_SEPARATE_CPU, text, error);
}

int op_set_extras(struct op_settings *settings, char *list, struct op_error *error)
{
	int err = op_flags_parse(list, op_extra_names, &settings->extras, error);

	if (!err && (settings->extras & OP_EXTRA_BRANCHES) &&
	    (settings->extras & OP_EXTRA_BRANCH_CALLS))
		return op_fail(error, -EINVAL,
			       "a CPU has one stack, for either branches or branch-calls");
	return err;
}

int op_set_depth(struct op_settings *settings, char *text, struct op_error *error)
{
	if (!op_parse_number(text, OP_MAX_DEPTH, &settings->depth))
		return op_fail(error, -EINVAL, "'%s' is not a depth from 0 to %d", text,
			       OP_MAX_DEPTH);
	return 0;
}

static const char *const unwinding_names[] = {
	[OP_UNWIND_AUTO] = "auto",
	[OP_UNWIND_BPF] = "bpf",
	[OP_UNWIND_TABLES] = "tables",
	[OP_UNWIND_FP] = "fp",
};

const char *op_unwinding_name(enum op_unwinding unwinding)
{
	return unwinding_names[unwinding];
}

int op_set_unwinding(struct op_settings *settings, char *name, struct op_error *error)
{
	for (settings->unwinding = 0; settings->unwinding < OP_COUNT_OF(unwinding_names);
	     settings->unwinding++)
		if (!strcasecmp(name, unwinding_names[settings->unwinding]))
			return 0;
	return op_fail(error, -EINVAL, "'%s' is none of auto, bpf, tables, fp", name);
}

int op_set_off_cpu(struct op_settings *settings, char *text, struct op_error *error)
{
	return op_parse_answer(text, &settings->times_waits, error);
}

int op_set_slice(struct op_settings *settings, char *text, struct op_error *error)
{
	if (!op_parse_duration(text, &settings->slice) || settings->slice < SHORTEST_SLICE ||
	    settings->slice > LONGEST_SLICE)
		return op_fail(error, -EINVAL, "'%s' is not a time from 100ms to 1d, such as 10s",
			       text);
	return 0;
}

int op_set_ring_size(struct op_settings *settings, char *text, struct op_error *error)
{
	uint64_t size;

	if (!op_parse_size(text, &size) || size < SMALLEST_RING || size > LARGEST_RING ||
	    (size & (size - 1)))
		return op_fail(error, -EINVAL, "'%s' is not a power of two from 16K to 1G", text);
	settings->ring_size = size;
	return 0;
}

int op_set_verbose(struct op_settings *settings, char *list, struct op_error *error)
{
	return op_flags_parse(list, op_verbose_names, &settings->verbose, error);
}
