#include "utils/ophelp/listing.h"

#include <fnmatch.h>
#include <string.h>

#include "libop/base/cleanup.h"
#include "libop/base/text.h"
#include "libop/control/settings.h"
#include "libop/perf/event_catalog.h"
#include "utils/ophelp/cpu_types.h"
#include "utils/ophelp/trial.h"

#define PROGRAM "ophelp"

enum { NAME_WIDTH = 41, USES_WIDTH = 14 };

struct listing {
	struct listing_options options;
	/* Of the last row, or 0. */
	unsigned kind;
	size_t shown;
	size_t refused;
	size_t untried_tracepoints;
	/* Why the first was refused. */
	struct op_error cause;
};

static const char *heading_of(enum op_event_kind kind)
{
	switch (kind) {
	case OP_EVENT_SOFTWARE:
		return "Software events";
	case OP_EVENT_HARDWARE:
		return "Hardware events";
	case OP_EVENT_CACHE:
		return "Cache events";
	case OP_EVENT_ALIAS:
		return "Other names, and what they stand for";
	case OP_EVENT_PMU:
		return "Events of the PMUs in sysfs";
	case OP_EVENT_VENDOR:
		return "The vendor's events and their unit masks";
	default:
		return "Tracepoints";
	}
}

/* NULL if it has none. */
static const char *uses_of(const char *name, struct op_error *error)
{
	struct op_event event;

	if (op_event_parse(name, &event, error))
		return NULL;

	bool counts = !trial_open(&event, OP_FOR_COUNTING, error);
	/* A tracepoint is slow to close, and the kernel lets all that count sample too. */
	bool samples = event.type == PERF_TYPE_TRACEPOINT
			       ? counts
			       : (counts || op_event_is_wait(&event)) &&
					 !trial_open(&event, OP_FOR_SAMPLING, error);

	return samples && counts ? "sample, count" : samples ? "sample" : counts ? "count" : NULL;
}

static void pad(struct op_buffer *line, size_t used, size_t width)
{
	op_buffer_printf(line, "%*s", used < width ? (int)(width - used) : 1, "");
}

static void print_row(struct listing *listing, const struct op_event_entry *entry, const char *uses)
{
	OP_AUTO(op_buffer_free) struct op_buffer line = { 0 };

	if (listing->kind != entry->kind)
		printf("%s%s:\n", listing->shown ? "\n" : "", heading_of(entry->kind));
	listing->kind = entry->kind;
	listing->shown++;
	pad(&line, op_text_add(&line, entry->name, OP_TEXT_TERMINAL), NAME_WIDTH);
	if (uses)
		pad(&line, op_text_add(&line, uses, OP_TEXT_TERMINAL), USES_WIDTH + 1);
	op_text_add(&line, entry->description, OP_TEXT_TERMINAL);
	while (line.size && line.data[line.size - 1] == ' ')
		line.size--;
	printf("  %s\n", op_buffer_text(&line));
}

static void add_attribute(struct op_buffer *line, const char *name, const char *value)
{
	op_buffer_printf(line, " %s=\"", name);
	op_text_add(line, value, OP_TEXT_XML);
	op_buffer_printf(line, "\"");
}

static void print_xml_head(void)
{
	OP_AUTO(op_buffer_free) struct op_buffer header = { 0 };
	char name[OP_EVENT_NAME_SIZE];
	bool is_known = op_events_cpu_type((struct op_event_site){ 0 }, name);

	add_attribute(&header, "title", is_known ? name : CPU_TYPE_TIMER);
	printf("<help_events schemaversion=\"2.0\">\n<header%s/>\n", op_buffer_text(&header));
}

/* The kernel assigns the counters, so each event can have any number. */
static void print_xml_row(struct listing *listing, const struct op_event_entry *entry)
{
	OP_AUTO(op_buffer_free) struct op_buffer line = { 0 };
	struct op_event event;
	struct op_error ignored;
	bool is_clock = !listing->options.is_foreign &&
			!op_event_parse(entry->name, &event, &ignored) && op_event_is_clock(&event);

	if (!listing->shown++)
		print_xml_head();
	add_attribute(&line, "event_name", entry->name);
	add_attribute(&line, "desc", entry->description);
	printf("<event%s counter_mask=\"%u\" min_count=\"%d\"/>\n", op_buffer_text(&line),
	       (1U << OP_MAX_EVENTS) - 1, is_clock ? OP_SHORTEST_CLOCK_PERIOD : 1);
}

static void visit(void *context, const struct op_event_entry *entry)
{
	struct listing *listing = context;
	const struct listing_options *options = &listing->options;
	struct op_error error;

	if (options->pattern && fnmatch(options->pattern, entry->name, FNM_CASEFOLD) != 0)
		return;
	if (entry->kind == OP_EVENT_TRACEPOINT && !options->pattern) {
		listing->untried_tracepoints++;
		return;
	}

	const char *uses = options->is_foreign ? NULL : uses_of(entry->name, &error);
	bool samples = options->is_foreign || (uses && strstr(uses, "sample"));

	if (options->as_xml && (samples || options->shows_all))
		print_xml_row(listing, entry);
	else if (options->as_xml && uses)
		return;
	else if (uses || options->is_foreign)
		print_row(listing, entry, uses);
	else if (options->shows_all)
		print_row(listing, entry, "-");
	else if (!listing->refused++)
		listing->cause = error;
}

int listing_print(struct listing_options options, struct op_error *error)
{
	struct listing listing = { .options = options };

	op_events_list((struct op_event_site){ 0 },
		       options.is_foreign     ? OP_EVENT_VENDOR
		       : options.is_for_timer ? OP_EVENT_SOFTWARE
					      : OP_EVENT_ANY,
		       (struct op_event_visitor){ visit, &listing });
	if (!listing.shown && listing.refused)
		return op_fail(error, -ENOENT, "no such event opens: %.900s",
			       listing.cause.message);
	if (!listing.shown)
		return op_fail(error, -ENOENT, "no event that this user can see matches '%s'",
			       options.pattern ? options.pattern : "*");
	if (options.as_xml)
		puts("</help_events>");
	fflush(stdout);
	if (listing.refused)
		op_text_say(stderr, PROGRAM, "%zu more do not open here; --all shows them",
			    listing.refused);
	if (listing.untried_tracepoints)
		op_text_say(
			stderr, PROGRAM,
			"there are also %zu tracepoints; ophelp 'sched:*' lists those that match",
			listing.untried_tracepoints);
	return 0;
}
