/* From the settings as they were given to what is opened on this machine. */
#include <string.h>

#include "libop/control/sampling.h"
#include "libop/perf/extras.h"

size_t op_settings_wait_event(const struct op_settings *settings)
{
	size_t number = 0;

	while (number < settings->event_count && !op_event_is_wait(&settings->events[number]))
		number++;
	return number;
}

static bool is_same_clock(const struct op_event *a, const struct op_event *b)
{
	return !strcmp(a->name, b->name) && a->period == b->period &&
	       a->in_kernel == b->in_kernel && a->in_user == b->in_user;
}

/* Reports would add up two events that are the same, so a stand-in that is there already goes. */
static void replace_cycles(struct op_settings *settings)
{
	for (size_t i = settings->event_count; i--;) {
		struct op_event *event = &settings->events[i];
		size_t twins = 0;

		if (!op_event_fall_back(event, OP_FOR_SAMPLING, (struct op_warner){ 0 }))
			continue;
		for (size_t other = 0; other < settings->event_count; other++)
			twins += is_same_clock(event, &settings->events[other]);
		if (twins > 1)
			memmove(event, event + 1, (--settings->event_count - i) * sizeof(*event));
	}
}

void op_settings_warn_of_stand_ins(const struct op_settings *settings, struct op_warner warner)
{
	for (size_t i = 0; i < settings->event_count; i++) {
		struct op_event event = settings->events[i];

		op_event_fall_back(&event, OP_FOR_SAMPLING, warner);
	}
}

struct op_settings op_settings_in_force(const struct op_settings *settings)
{
	struct op_settings all = *settings;
	unsigned wanted = all.extras;
	struct op_error never;

	replace_cycles(&all);
	if (all.times_waits && all.event_count < OP_MAX_EVENTS &&
	    op_settings_wait_event(&all) == all.event_count)
		op_event_parse(OP_WAIT_EVENT, &all.events[all.event_count++], &never);
	if (!all.depth)
		wanted &= ~(unsigned)OP_EXTRA_BRANCH_CALLS;
	for (struct op_event *event = all.events; event < all.events + all.event_count; event++)
		event->extras = op_extras_possible(event->type, event->config, wanted);
	return all;
}

void op_settings_warn_of_extras(const struct op_settings *settings, struct op_warner warner)
{
	unsigned lacking = settings->extras;

	for (size_t i = 0; i < settings->event_count; i++)
		lacking &= ~settings->events[i].extras;
	for (const struct op_flag_name *name = op_extra_names; name->name; name++)
		if (lacking & name->flags)
			op_warn(&warner, "--sample=%s has no effect: it takes %s", name->name,
				op_extra_needs(name->flags));
}
