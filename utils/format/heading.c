#include "utils/format/heading.h"

#include <inttypes.h>
#include <sys/param.h>

#include "libop/base/cleanup.h"
#include "libop/base/clock.h"
#include "libop/base/text.h"
#include "utils/format/format.h"
#include "utils/profile/waits.h"

/* Of a summary's column, between its bars. */
enum { TITLE_WIDTH = 17 };

/* What tells the columns apart. */
struct axes {
	bool by_event;
	bool by_tgid;
	bool by_tid;
	bool by_cpu;
};

const char *amount_title(const struct profile *profile, uint32_t counter)
{
	if (profile->query.details == ODB_BRANCHES)
		return "branches";
	return profile_is_wait(profile, counter) ? "seconds" : "samples";
}

struct number amount_text(const struct profile *profile, uint32_t counter, struct amount amount)
{
	bool is_long = profile->events.items[counter].weight >= 99999 * OP_SECOND;
	struct number number;

	if (profile_is_wait(profile, counter))
		snprintf(number.text, sizeof(number.text), "%9.*f", is_long ? 0 : 3,
			 (double)amount.weight / (double)OP_SECOND);
	else
		snprintf(number.text, sizeof(number.text), "%9" PRIu64, amount.samples);
	return number;
}

const char *rate_name(const struct profile *profile, uint32_t counter)
{
	if (profile->query.details == ODB_BRANCHES)
		return "sampled branches per second";
	return !profile_has_cores(profile, counter) ? "occurrences per second"
	       : profile_is_wait(profile, counter)  ? "threads waiting"
						    : "cores";
}

const char *cores_title(const struct profile *profile, uint32_t counter)
{
	return !profile_has_cores(profile, counter) ? ""
	       : profile_is_wait(profile, counter)  ? "  threads"
						    : "    cores";
}

static struct axes find_axes(const struct report *report)
{
	const struct report_column *first = report->columns.items;
	struct axes axes = { 0 };
	bool are_main_threads = true;

	OP_FOR_EACH (column, &report->columns) {
		axes.by_event |= column->counter != first->counter;
		axes.by_tgid |= column->tgid != first->tgid;
		axes.by_tid |= column->tid != first->tid;
		axes.by_cpu |= column->cpu != first->cpu;
		are_main_threads &= column->tid == column->tgid;
	}
	axes.by_tid &= !are_main_threads || profile_is_of_oprofile(report->profile);
	axes.by_tgid &= !axes.by_tid;
	axes.by_event |= !axes.by_tid && !axes.by_tgid && !axes.by_cpu;
	return axes;
}

static bool is_timer(const struct profile *profile, uint32_t counter)
{
	const struct odb_event *event = &profile->sum.counters.items[counter].event;

	/* Ours of that name is a clock like any other. */
	return !strcmp(event->name, TIMER_EVENT) && !(event->flags & ODB_EVENT_IS_TIME);
}

uint64_t shown_period(const struct profile *profile, uint32_t counter)
{
	const struct profile_event *event = &profile->events.items[counter];

	if (is_timer(profile, counter))
		return 0;
	if (profile_is_wait(profile, counter))
		return waits_unit(profile, counter).nanoseconds;
	return event->samples ? (event->weight + event->samples / 2) / event->samples
			      : profile->sum.counters.items[counter].event.period;
}

static struct number id_text(uint32_t id)
{
	struct number number = { "all" };

	if (id != ODB_NONE)
		snprintf(number.text, sizeof(number.text), "%u", id);
	return number;
}

static void describe_event(struct op_buffer *text, const struct profile *profile, uint32_t counter)
{
	const struct odb_event *event = &profile->sum.counters.items[counter].event;

	if (is_timer(profile, counter)) {
		op_buffer_printf(text, "Profiling through timer interrupt");
		return;
	}
	op_buffer_printf(text, "Counted ");
	op_text_add(text, event->name, OP_TEXT_TERMINAL);
	if (profile_is_wait(profile, counter))
		op_buffer_printf(text, " events (nanoseconds off the CPU, so samples are %s",
				 waits_unit(profile, counter).plural);
	else if (profile->query.details == ODB_BRANCHES)
		op_buffer_printf(text, " events (the taken branches before each sample");
	else if (event->flags & ODB_EVENT_IS_CALLS)
		op_buffer_printf(text, " events (a sample is a call, and shares are of its own %s",
				 odb_event_call_unit(event));
	else
		op_buffer_printf(text, " events (%s",
				 event->flags & ODB_EVENT_IS_TIME ? "nanoseconds on a CPU"
								  : "occurrences");
	op_buffer_printf(text, "%s) with a unit mask of 0x%02" PRIx64 " (%s) count %" PRIu64,
			 !(event->flags & ODB_EVENT_IN_KERNEL) ? ", user code only"
			 : !(event->flags & ODB_EVENT_IN_USER) ? ", kernel only"
							       : "",
			 event->unit_mask, event->unit_mask ? "as given" : "No unit mask",
			 shown_period(profile, counter));
}

static void add_share(struct op_buffer *text, const struct profile_event *event,
		      struct amount amount, const char *state, const char *cause)
{
	if (amount.samples)
		op_buffer_printf(text, ", %.2f%% %s%s",
				 MAX(amount_percent(amount, event->weight), 0.01), state, cause);
}

static void describe_stacks(struct op_buffer *text, const struct profile_event *event)
{
	const struct wholeness *stacks = &event->stacks;
	/* Rounding must not hide that some are not. */
	double most = stacks->whole.samples == event->samples ? 100 : 99.99;

	op_buffer_printf(text, "Stacks: %.2f%% whole",
			 MIN(amount_percent(stacks->whole, event->weight), most));
	for (unsigned i = 0; i < WHOLENESS_CAUSES; i++)
		add_share(text, event, stacks->cut[i], "cut ", cut_cause_of(i).phrase);
	add_share(text, event, stacks->folded, "folded", "");
	add_share(text, event, stacks->unrecorded, "not recorded", "");
}

static void describe_column(struct op_buffer *text, const struct profile *profile, struct axes axes,
			    const struct report_column *column)
{
	if (axes.by_tid)
		op_buffer_printf(text, "Processes with a thread ID of %s",
				 id_text(column->tid).text);
	else if (axes.by_tgid)
		op_buffer_printf(text, "Processes with a thread group ID of %s",
				 id_text(column->tgid).text);
	else
		op_buffer_printf(text, "Samples");
	if (axes.by_cpu)
		op_buffer_printf(text, " on CPU %s", id_text(column->cpu).text);
	if (axes.by_event) {
		op_buffer_printf(text, ", event ");
		op_text_add(text, profile->sum.counters.items[column->counter].event.name,
			    OP_TEXT_TERMINAL);
	}
}

void heading_add_preamble(struct op_buffer *text, const struct report *report, const char *prefix)
{
	const struct odb_info *info = &report->profile->sum.info;
	struct axes axes = find_axes(report);

	if (report->profile->is_partial)
		op_buffer_printf(text, "%s" PROFILE_PARTIAL "\n", prefix);
	op_buffer_printf(text, "%sCPU: ", prefix);
	op_text_add(text, info->cpu_model, OP_TEXT_TERMINAL);
	op_buffer_printf(text, ", speed %g MHz (estimated)", info->cpu_khz / 1000.0);
	OP_FOR_EACH (column, &report->columns) {
		if (column == report->columns.items || column->counter != column[-1].counter) {
			const struct profile_event *event =
				&report->profile->events.items[column->counter];

			op_buffer_printf(text, "\n%s", prefix);
			describe_event(text, report->profile, column->counter);
			if (event->stacks.is_measured && event->samples) {
				op_buffer_printf(text, "\n%s", prefix);
				describe_stacks(text, event);
			}
		}
	}
	OP_FOR_EACH (column, &report->columns) {
		if (axes.by_tid || axes.by_tgid || axes.by_cpu) {
			op_buffer_printf(text, "\n%s", prefix);
			describe_column(text, report->profile, axes, column);
		}
	}
	op_buffer_printf(text, "\n");
}

static void add_title(struct op_buffer *text, const struct profile *profile, struct axes axes,
		      const struct report_column *column)
{
	OP_AUTO(op_buffer_free) struct op_buffer title = { 0 };
	char cut[TITLE_WIDTH + 1];

	if (axes.by_tid)
		op_buffer_printf(&title, " tid:%s", id_text(column->tid).text);
	if (axes.by_tgid)
		op_buffer_printf(&title, " tgid:%s", id_text(column->tgid).text);
	if (axes.by_cpu)
		op_buffer_printf(&title, " cpu:%s", id_text(column->cpu).text);
	if (axes.by_event)
		op_buffer_printf(&title, " %s:%" PRIu64,
				 profile->sum.counters.items[column->counter].event.name,
				 shown_period(profile, column->counter));

	const char *whole = op_buffer_text(&title);

	whole += *whole == ' ';
	if (snprintf(cut, sizeof(cut), "%*s", TITLE_WIDTH, whole) > TITLE_WIDTH)
		memset(cut + TITLE_WIDTH - 3, '.', 3);
	op_text_add(text, cut, OP_TEXT_TERMINAL);
	op_buffer_printf(text, "|");
}

void heading_add_titles(struct op_buffer *text, const struct report *report)
{
	struct axes axes = find_axes(report);

	OP_FOR_EACH (column, &report->columns)
		add_title(text, report->profile, axes, column);
	op_buffer_printf(text, "\n");
}
