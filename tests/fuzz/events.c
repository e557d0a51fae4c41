/* The text that selects events, and what sysfs and tracefs say about them. */
#include <string.h>

#include "libop/perf/event_sources.h"
#include "tests/fuzz/fuzz.h"

static const struct op_event_site site = { "pmus", "tracefs" };

/* Loading libpfm4 and mounting tracefs for every unknown name would leave any target that parses
 * settings with a few inputs a second. */
static bool may_load_libraries;

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
void *__real_dlopen(const char *name, int flags);
__typeof__(op_trace_find) __real_op_trace_find;
__typeof__(op_event_fail_unknown) __real_op_event_fail_unknown;

void *__wrap_dlopen(const char *name, int flags)
{
	return may_load_libraries || !name || !strstr(name, "libpfm") ? __real_dlopen(name, flags)
								      : NULL;
}

int __wrap_op_trace_find(struct op_event_site ignored, const char *name, struct op_event *event)
{
	(void)ignored;
	return __real_op_trace_find(site, name, event);
}

int __wrap_op_event_fail_unknown(struct op_event_site ignored, const char *name,
				 struct op_error *error)
{
	(void)ignored;
	return __real_op_event_fail_unknown(site, name, error);
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

static void check_event(const char *text)
{
	OP_AUTO(op_buffer_free) struct op_buffer saved = { 0 };
	struct op_event event, again;
	struct op_error error;

	op_event_parse_at(site, text, OP_FOR_COUNTING, &event, &error);
	if (op_event_parse_at(site, text, OP_FOR_SAMPLING, &event, &error))
		return;
	expect(op_event_part_for(site, &event, 1) < (int)event.part_count);
	op_event_format(&event, &saved);
	expect(!op_event_parse_at(site, op_buffer_text(&saved), OP_FOR_SAMPLING, &again, &error));
	expect(!strcmp(again.name, event.name) && again.config == event.config &&
	       again.period == event.period && again.precision == event.precision &&
	       again.in_kernel == event.in_kernel && again.in_user == event.in_user);
}

static void touch_entry(void *context, const struct op_event_entry *entry)
{
	(void)context;
	fuzz_touch_text(entry->name);
	fuzz_touch_text(entry->description);
}

static void run_pmus(struct op_cursor input)
{
	static const char *const files[] = {
		"pmus/big/type",       "pmus/big/cpus",		"pmus/big/format/event",
		"pmus/big/events/e",   "pmus/small/type",	"pmus/small/cpus",
		"pmus/small/events/e", "tracefs/events/s/t/id",
	};
	OP_AUTO(op_freep) char *list = fuzz_text(fuzz_part(&input));
	char *rest = list;

	for (size_t i = 0; i < OP_COUNT_OF(files); i++)
		fuzz_write(files[i], fuzz_part(&input));
	for (const char *item; (item = op_next_event(&rest));)
		check_event(item);
	op_events_list(site, OP_EVENT_PMU | OP_EVENT_TRACEPOINT,
		       (struct op_event_visitor){ touch_entry, NULL });
}

static void run_vendor(struct op_cursor input)
{
	OP_AUTO(op_buffer_free) struct op_buffer text = { 0 };
	OP_AUTO(op_freep) char *name = fuzz_text(input);

	may_load_libraries = true;
	expect(!setenv("LIBPFM_ENCODE_INACTIVE", "1", 0));
	op_buffer_printf(&text, "skl::%s", name);
	check_event(op_buffer_text(&text));
}

const struct fuzz_target event_targets[] = {
	{ "event-pmus", run_pmus },
	{ "event-vendor", run_vendor },
	{ 0 },
};
