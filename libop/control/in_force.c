/* From the settings as they were given to what is opened on this machine. */
#include "libop/control/sampling.h"
#include "libop/perf/extras.h"

size_t op_settings_wait_event(const struct op_settings *settings)
{
	size_t number = 0;

	while (number < settings->event_count && !op_event_is_wait(&settings->events[number]))
		number++;
	return number;
}

struct op_settings op_settings_in_force(const struct op_settings *settings)
{
	struct op_settings all = *settings;
	unsigned wanted = all.extras;
	struct op_error never;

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
